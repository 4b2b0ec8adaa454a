import { ai, sdk } from "./pi.js";
export const VIRTUAL_API = "pi-virtual";
const BUILT_IN_EXTENSIONS = ["createCodemodeExtension", "createMcpExtension", "createToolSearchExtension"];
const REGISTRATION_QUEUES = [
    "pendingNativeProviderRegistrations",
    "pendingProviderRegistrations",
    "pendingVirtualModelRegistrations",
];
const OPTIONAL = {
    getProviderRetrySettings: {
        isPresent: () => ["getProviderRetrySettings", "getRetryEnabled"].every((name) => isFunction(sdk.SettingsManager.prototype, name)),
        otherwise: "`retry.provider.maxRetries` is overruled in each request instead",
    },
    isContextOverflow: {
        isPresent: () => isFunction(ai, "isContextOverflow"),
        otherwise: "a conversation that outgrows its model counts as a provider's error",
    },
    isRetryableAssistantError: {
        isPresent: () => isFunction(ai, "isRetryableAssistantError"),
        otherwise: "every rate limit is taken for one that will pass",
    },
    estimateTokens: {
        isPresent: () => isFunction(sdk, "estimateTokens"),
        otherwise: "the size of a request is estimated more roughly",
    },
    getCurrentSystemMessage: {
        isPresent: () => ["SystemMessage", "SystemPrompt", "Tools"].every((part) => isFunction(ai, `getCurrent${part}`)),
        otherwise: "a fork does not read its parent's cache, and siblings do not wait for each other's",
    },
    getRegisteredProviderConfig: {
        isPresent: () => ["ProviderIds", "ProviderConfig", "NativeProvider"].every((kind) => isFunction(sdk.ModelRegistry.prototype, `getRegistered${kind}`)),
        otherwise: "a child that needs its parent's providers does not start",
    },
    setRuntimeApiKey: {
        isPresent: () => isFunction(sdk.ModelRuntime.prototype, "setRuntimeApiKey"),
        otherwise: "a child that needs its parent's `--api-key` does not start",
    },
    loadProjectContextFiles: {
        isPresent: () => isFunction(sdk, "loadProjectContextFiles"),
        otherwise: "a child in a worktree does not read the AGENTS.md files above the repository",
    },
};
const FOR_THE_POOL = [
    ...functions(() => sdk, ["hasTrustRequiringProjectResources", "resolveModelScopeWithDiagnostics"]),
    ["ProjectTrustStore", () => isFunction(sdk.ProjectTrustStore.prototype, "get")],
    ...functions(() => sdk.SettingsManager, ["fromStorage"]),
    ...functions(() => sdk.SettingsManager.prototype, ["drainErrors", "getGlobalSettings", "getProjectSettings", "getEnabledModels"]),
    ...functions(() => sdk.SettingsManager.prototype, ["getDefaultProjectTrust", "getDefaultProvider", "getDefaultModel"]),
    ...functions(() => sdk.ModelRuntime.prototype, ["registerProvider", "registerNativeProvider", "registerVirtualModel", "getRegisteredProviderConfig"]),
    ...functions(() => sdk.ModelRuntime.prototype, ["getAvailableSnapshot", "settleCredentialWrites"]),
    ...options(() => sdk.DefaultResourceLoader, ["extensionsOverride", "resolveProjectTrust"]),
    ...options(() => sdk.AgentSession, ["preflightResult"]),
    [
        "pending*Registrations",
        () => hasExactly(sdk.createExtensionRuntime(), /^pending.*Registrations$/, REGISTRATION_QUEUES),
    ],
    ["the set of built-in extensions", () => hasExactly(sdk, /^create.+Extension$/, BUILT_IN_EXTENSIONS)],
];
export function has(name) {
    return holds(OPTIONAL[name].isPresent);
}
export function fallbackWarnings() {
    const missing = Object.entries(OPTIONAL).filter(([, { isPresent }]) => !holds(isPresent));
    return missing.map(([name, { otherwise }]) => `${changed([name])}, so ${otherwise}; upgrade muster`);
}
let areRetriesOverruled = false;
export function overruleRetriesInEachRequest() {
    if (areRetriesOverruled)
        return;
    areRetriesOverruled = true;
    const { prototype } = sdk.ModelRuntime;
    const { streamSimple } = prototype;
    prototype.streamSimple = function (model, context, options) {
        return streamSimple.call(this, model, context, { ...options, maxRetries: 0 });
    };
}
export async function setRuntimeKey(registry, provider, key) {
    const { runtime } = registry;
    if (!(runtime instanceof sdk.ModelRuntime))
        throw new Error(`${changed(["ModelRegistry.runtime"])}; upgrade muster`);
    await runtime.setRuntimeApiKey(provider, key);
}
let missingForThePool;
export function checkPool() {
    missingForThePool ??= missing(FOR_THE_POOL);
    refuseWithout(missingForThePool);
}
export function checkSession(session) {
    const checks = [
        ...functions(() => session.agent, ["streamFunction", "transformContext"]),
        ["extensionRunner", () => isFunction(session.extensionRunner, "emit")],
        ["ModelRuntime.config", () => isFunction(session.modelRuntime.config, "getProvider")],
    ];
    refuseWithout(missing(checks));
}
export function catalogueMutators() {
    return Object.getOwnPropertyNames(sdk.ModelRuntime.prototype).filter((name) => /^(un)?register[A-Z]/.test(name));
}
function refuseWithout(names) {
    if (names.length > 0)
        throw new Error(`${changed(names)}, which the pool relies on; upgrade muster`);
}
function changed(names) {
    return `pi ${sdk.VERSION} has changed ${names.join(", ")}`;
}
function missing(checks) {
    return checks.filter(([, isPresent]) => !holds(isPresent)).map(([name]) => name);
}
function holds(isPresent) {
    try {
        return isPresent();
    }
    catch {
        return false;
    }
}
function functions(owner, names) {
    return names.map((name) => [name, () => isFunction(owner(), name)]);
}
function options(reader, names) {
    return names.map((name) => [name, () => new RegExp(`\\b${name}\\b`).test(String(reader()))]);
}
function isFunction(owner, name) {
    return typeof Reflect.get(owner, name) === "function";
}
function hasExactly(owner, pattern, sorted) {
    const found = Object.keys(owner).filter((name) => pattern.test(name));
    return found.sort().join() === sorted.join();
}
