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
export function awaitLateProviders(pi) {
    if (!has("getRegisteredProviderConfig"))
        return;
    let atStart = new Map();
    pi.on("session_start", (_event, { modelRegistry }) => {
        atStart = registrations(modelRegistry);
    });
    pi.on("resources_discover", async (_event, { modelRegistry }) => {
        const late = [...registrations(modelRegistry)].filter(([id, registration]) => atStart.get(id) !== registration);
        if (late.length === 0)
            return;
        await modelRegistry.refresh({ allowNetwork: false });
        const listed = new Set(modelRegistry.getAvailable().map(({ provider }) => provider));
        if (late.some(([id]) => !listed.has(id)))
            await modelRegistry.refresh({ allowNetwork: false });
    });
}
function registrations(registry) {
    const of = (id) => registry.getRegisteredNativeProvider(id) ?? registry.getRegisteredProviderConfig(id);
    return new Map(registry.getRegisteredProviderIds().map((id) => [id, of(id)]));
}
function isRegistered(registry, provider, kind) {
    if (registry.getRegisteredNativeProvider(provider))
        return true;
    const config = registry.getRegisteredProviderConfig(provider);
    return Boolean(kind === "code" ? (config?.streamSimple ?? config?.oauth) : config);
}
