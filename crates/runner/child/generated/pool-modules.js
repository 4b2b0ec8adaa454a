import { realpathSync } from "node:fs";
import nodeModule from "node:module";
import { dirname, isAbsolute, join } from "node:path";
import { pathToFileURL } from "node:url";
import { sdk } from "./pi.js";
let loading = Promise.resolve();
let cacheIsUsed = false;
let cacheCleaner;
const heldByNode = new Set();
export function withFreshModules(loader, load) {
    const turn = loading.then(async () => {
        if (cacheIsUsed)
            await clearPisCache();
        cacheIsUsed = true;
        if (process.versions.bun)
            clearBunsCache();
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
function clearPisCache() {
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
function clearBunsCache() {
    const { cache } = nodeModule.createRequire(import.meta.url);
    for (const file of Object.keys(cache))
        if (isExtensionCode(pathToFileURL(file).href))
            delete cache[file];
}
async function avoidingNodesCache(load) {
    if (heldByNode.size === 0 || !nodeModule.registerHooks)
        return load();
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
function isExtensionCode(url) {
    return [...heldByNode].some((folder) => url.startsWith(folder) && !url.includes("node_modules/", folder.length));
}
