import { isDeepStrictEqual } from "node:util";
import { has, setRuntimeKey } from "./pi-internals.js";
export function installProviders(pi, setup, host) {
    const refuse = (reason) => host.end("muster_declined", reason);
    const providers = Object.entries(setup.providers ?? {});
    const required = setup.requiredProviders ?? {};
    if (providers.length + Object.keys(required).length === 0)
        return;
    for (const [id, { config, hasCode }] of providers) {
        if (config && (!hasCode || id in required))
            pi.registerProvider(id, config);
    }
    pi.on("session_start", async (_event, { modelRegistry }) => {
        for (const [id, { apiKey }] of providers) {
            if (!apiKey)
                continue;
            await setRuntimeKey(modelRegistry, id, apiKey).catch((error) => {
                refuse(`cannot use the parent's key for \`${id}\`: ${error.message}`);
            });
        }
    });
    pi.on("resources_discover", (_event, { modelRegistry }) => {
        if (!has("getRegisteredProviderConfig")) {
            refuse("this pi does not say which providers a child has, so the parent's cannot be checked; upgrade muster");
            return;
        }
        for (const [id, { config, hasCode }] of providers) {
            if (!config || hasCode || isDeepStrictEqual(config, modelRegistry.getRegisteredProviderConfig(id)))
                continue;
            pi.registerProvider(id, config);
        }
        const missing = Object.entries(required).find(([id, kind]) => !isRegistered(modelRegistry, id, kind));
        if (!missing)
            return;
        refuse(`the parent registered provider \`${missing[0]}\`, and no extension of this child does; ` +
            "add the extension that does to `extensions`, or name a model of another provider");
    });
}
function isRegistered(registry, provider, kind) {
    if (registry.getRegisteredNativeProvider(provider))
        return true;
    const config = registry.getRegisteredProviderConfig(provider);
    return Boolean(kind === "code" ? (config?.streamSimple ?? config?.oauth) : config);
}
