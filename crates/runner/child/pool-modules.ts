// Gives each child its own copy of every extension's variables, in spite of pi's and Node's caches.

import { realpathSync } from "node:fs";
import nodeModule from "node:module";
import { dirname, isAbsolute, join } from "node:path";
import { pathToFileURL } from "node:url";
import type { DefaultResourceLoader } from "@earendil-works/pi-coding-agent";
import { sdk } from "./pi.ts";

let loading: Promise<unknown> = Promise.resolve();
let cacheIsUsed = false;
let cacheCleaner: DefaultResourceLoader | undefined;
/** The folders, as URLs, of the JavaScript extensions so far. Node may hold their modules. */
const heldByNode = new Set<string>();

/** Loads take turns, since the caches are the whole process's. */
export function withFreshModules(loader: DefaultResourceLoader, load: () => Promise<void>): Promise<void> {
  const turn = loading.then(async () => {
    if (cacheIsUsed) await clearPisCache();
    cacheIsUsed = true;
    if (process.versions.bun) clearBunsCache();
    await avoidingNodesCache(load);
    const { extensions, errors } = loader.getExtensions();
    const files = extensions.map(({ resolvedPath }) => resolvedPath).filter((path) => isAbsolute(path));
    cacheIsUsed = errors.length + files.length > 0;
    for (const file of files.filter((path) => /\.[cm]?js$/.test(path))) {
      heldByNode.add(`${pathToFileURL(dirname(realpathSync(file))).href}/`);
    }
  });
  loading = turn.catch(() => undefined);
  return turn;
}

/** pi empties its cache when a loader works in another folder than the last, or loads again. */
function clearPisCache(): Promise<void> {
  const nowhere = join(sdk.getAgentDir(), "muster-no-such-folder");
  cacheCleaner ??= new sdk.DefaultResourceLoader({
    cwd: nowhere,
    agentDir: nowhere,
    settingsManager: sdk.SettingsManager.inMemory({}, { projectTrusted: false }),
    noExtensions: true,
    noSkills: true,
    noContextFiles: true,
    noThemes: true,
    noPromptTemplates: true,
  });
  return cacheCleaner.reload();
}

/** pi's single binary runs on Bun, which keeps every kind of module in this cache. */
function clearBunsCache(): void {
  const { cache } = nodeModule.createRequire(import.meta.url);
  for (const file of Object.keys(cache)) if (isExtensionCode(pathToFileURL(file).href)) delete cache[file];
}

/** Node never forgets a module. But when Node refuses one, pi's loader, jiti, evaluates it afresh. */
async function avoidingNodesCache(load: () => Promise<void>): Promise<void> {
  if (heldByNode.size === 0 || !nodeModule.registerHooks) return load();
  const hooks = nodeModule.registerHooks({
    resolve(specifier, context, next) {
      const resolved = next(specifier, context);
      const isImport = context.conditions && [...context.conditions].includes("import");
      if (isImport && context.parentURL?.includes("/jiti/") && isExtensionCode(resolved.url)) {
        throw new Error(`${resolved.url} is loaded afresh for each child`);
      }
      return resolved;
    },
  });
  await load().finally(() => hooks.deregister());
}

/** An extension's dependencies stay shared: they can be large, and seldom hold a session's state. */
function isExtensionCode(url: string): boolean {
  return [...heldByNode].some((folder) => url.startsWith(folder) && !url.includes("node_modules/", folder.length));
}
