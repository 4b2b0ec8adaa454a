// Loads a pooled child's settings, extensions, skills and context files, as pi's own start-up does.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type {
  DefaultResourceLoader,
  Extension,
  LoadExtensionsResult,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { dropUngatedRetries, installChild } from "./child.ts";
import type { Host } from "./host.ts";
import { sdk } from "./pi.ts";
import type { Launch } from "./pool-io.ts";
import { withFreshModules } from "./pool-modules.ts";

export interface Resources {
  settingsManager: SettingsManager;
  resourceLoader: DefaultResourceLoader;
}

const OURS = "muster";

export async function loadResources(cwd: string, { powers, setup }: Launch, host: Host): Promise<Resources> {
  const agentDir = sdk.getAgentDir();
  // Where the run has no word on trust, pi's own rules decide, as they do for a child in a process of its own.
  const decided = powers.projectTrusted ?? savedTrust(cwd, agentDir);
  const mustResolve = powers.projectTrusted === undefined && sdk.hasTrustRequiringProjectResources(cwd);
  const settingsManager = readOnlySettings(cwd, !mustResolve && (decided ?? true));
  dropUngatedRetries(settingsManager, setup);
  const builtin = { builtin: true, replaceable: true };
  const resourceLoader = new sdk.DefaultResourceLoader({
    noThemes: true,
    noPromptTemplates: true,
    cwd,
    agentDir,
    settingsManager,
    additionalExtensionPaths: powers.extensions ?? [],
    noExtensions: powers.ambientExtensions === "off",
    noSkills: powers.ambientSkills === "off",
    noContextFiles: powers.contextFiles === "off",
    extensionFactories: [
      { name: OURS, factory: (pi) => installChild(pi, setup, host) },
      { name: "codemode", factory: sdk.createCodemodeExtension(), ...builtin },
      { name: "tool-search", factory: sdk.createToolSearchExtension(), ...builtin },
      { name: "mcp", factory: powers.mcp === "off" ? () => undefined : sdk.createMcpExtension(), ...builtin },
    ],
    extensionsOverride: oursFirst,
  });

  const resolveProjectTrust = async (loaded: { extensionsResult: LoadExtensionsResult }): Promise<boolean> => {
    const judge = loaded.extensionsResult.extensions.find(({ handlers }) => handlers.has("project_trust"));
    if (judge) throw new Error(`the extension ${judge.path} decides project trust`);
    return decided ?? settingsManager.getDefaultProjectTrust() === "always";
  };
  await withFreshModules(resourceLoader, () => resourceLoader.reload(mustResolve ? { resolveProjectTrust } : {}));

  const [broken] = resourceLoader.getExtensions().errors;
  if (broken) throw new Error(`the extension ${broken.path} did not load: ${broken.error}`);
  const [unread] = settingsManager.drainErrors();
  if (unread) throw new Error(`pi's ${unread.scope} settings cannot be read: ${unread.error.message}`);
  return { settingsManager, resourceLoader };
}

function savedTrust(cwd: string, agentDir: string): boolean | null {
  // Reading takes a lock, which is a waste when nothing was ever saved.
  return existsSync(join(agentDir, "trust.json")) ? new sdk.ProjectTrustStore(agentDir).get(cwd) : null;
}

function oursFirst(loaded: LoadExtensionsResult): LoadExtensionsResult {
  const rank = ({ path }: Extension): number => (path === `<inline:${OURS}>` ? 0 : 1);
  return { ...loaded, extensions: [...loaded.extensions].sort((a, b) => rank(a) - rank(b)) };
}

/** pi's own storage takes a lock even to read, and falls back to defaults when it cannot get it. */
function readOnlySettings(cwd: string, projectTrusted: boolean): SettingsManager {
  const folders = { global: sdk.getAgentDir(), project: join(cwd, sdk.CONFIG_DIR_NAME) };
  const texts = new Map<string, string | undefined>();
  const read = (file: string): string | undefined => {
    const text = existsSync(file) ? readFileSync(file, "utf8") : undefined;
    if (text === "") throw new Error(`${file} is empty, or is being written`);
    return text;
  };
  return sdk.SettingsManager.fromStorage(
    {
      withLock(scope, update) {
        const text = texts.has(scope) ? texts.get(scope) : read(join(folders[scope], "settings.json"));
        texts.set(scope, update(text) ?? text);
      },
    },
    { projectTrusted },
  );
}
