import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { dropUngatedRetries, installChild } from "./child.js";
import { sdk } from "./pi.js";
import { withFreshModules } from "./pool-modules.js";
const OURS = "muster";
export async function loadResources(cwd, { powers, setup }, host) {
    const agentDir = sdk.getAgentDir();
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
    const resolveProjectTrust = async (loaded) => {
        const judge = loaded.extensionsResult.extensions.find(({ handlers }) => handlers.has("project_trust"));
        if (judge)
            throw new Error(`the extension ${judge.path} decides project trust`);
        return decided ?? settingsManager.getDefaultProjectTrust() === "always";
    };
    await withFreshModules(resourceLoader, () => resourceLoader.reload(mustResolve ? { resolveProjectTrust } : {}));
    const [broken] = resourceLoader.getExtensions().errors;
    if (broken)
        throw new Error(`the extension ${broken.path} did not load: ${broken.error}`);
    const [unread] = settingsManager.drainErrors();
    if (unread)
        throw new Error(`pi's ${unread.scope} settings cannot be read: ${unread.error.message}`);
    return { settingsManager, resourceLoader };
}
function savedTrust(cwd, agentDir) {
    return existsSync(join(agentDir, "trust.json")) ? new sdk.ProjectTrustStore(agentDir).get(cwd) : null;
}
function oursFirst(loaded) {
    const rank = ({ path }) => (path === `<inline:${OURS}>` ? 0 : 1);
    return { ...loaded, extensions: [...loaded.extensions].sort((a, b) => rank(a) - rank(b)) };
}
function readOnlySettings(cwd, projectTrusted) {
    const folders = { global: sdk.getAgentDir(), project: join(cwd, sdk.CONFIG_DIR_NAME) };
    const texts = new Map();
    const read = (file) => {
        const text = existsSync(file) ? readFileSync(file, "utf8") : undefined;
        if (text === "")
            throw new Error(`${file} is empty, or is being written`);
        return text;
    };
    return sdk.SettingsManager.fromStorage({
        withLock(scope, update) {
            const text = texts.has(scope) ? texts.get(scope) : read(join(folders[scope], "settings.json"));
            texts.set(scope, update(text) ?? text);
        },
    }, { projectTrusted });
}
