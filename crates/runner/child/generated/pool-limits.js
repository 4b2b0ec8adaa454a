import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { sdk } from "./pi.js";
import { VIRTUAL_API } from "./pi-internals.js";
import { piWasReplaced, REPLACED } from "./upgrade.js";
export class Outdated extends Error {
}
export function checkFiles() {
    if (piWasReplaced())
        throw new Outdated(REPLACED);
    const keys = join(sdk.getAgentDir(), "auth.json");
    const changedAt = statSync(keys, { throwIfNoEntry: false })?.ctimeMs ?? 0;
    if (changedAt > performance.timeOrigin && /"key"\s*:\s*"!/.test(readFileSync(keys, "utf8"))) {
        throw new Outdated("auth.json, which takes a key from a command, has changed since pi started");
    }
}
export function checkHttpSettings(inForce, settings) {
    const { httpProxy, httpIdleTimeoutMs } = settings.getGlobalSettings();
    if (httpProxy !== inForce.httpProxy || httpIdleTimeoutMs !== inForce.httpIdleTimeoutMs) {
        throw new Outdated("the HTTP settings have changed since pi started");
    }
    if ((settings.getProjectSettings().httpIdleTimeoutMs ?? httpIdleTimeoutMs) !== httpIdleTimeoutMs) {
        throw new Error("the project sets its own `httpIdleTimeoutMs`");
    }
}
export function whyModelBlocks(model, runtime) {
    const reachable = model.api === VIRTUAL_API ? runtime.getAvailableSnapshot() : [model];
    const { config } = runtime;
    const blocking = [...new Set(reachable.map(({ provider }) => provider))].find((id) => runsCommand([config.getProvider(id), runtime.getRegisteredProviderConfig(id)]));
    return blocking && `the provider ${blocking} takes a key or a header from a command`;
}
function runsCommand(config) {
    if (Array.isArray(config))
        return config.some(runsCommand);
    const { apiKey, headers, models, modelOverrides } = (config ?? {});
    const values = [apiKey, ...Object.values(headers ?? {})];
    const ofModels = [...Object.values(models ?? {}), ...Object.values(modelOverrides ?? {})];
    return values.some((value) => typeof value === "string" && value.startsWith("!")) || runsCommand(ofModels);
}
