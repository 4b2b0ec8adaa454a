// Everything of pi's that these scripts use and that pi's manual does not promise. Any release may rename these, so each
// is checked before a child works. A new use of one belongs in a list here.

import type { AgentSession, ModelRegistry } from "@earendil-works/pi-coding-agent";
import { ai, sdk } from "./pi.ts";

/** A name for the user, and whether this pi still has it. A check that throws has failed. */
type Check = [name: string, isPresent: () => boolean];

/** The `api` of a virtual model, which passes each request on to another. */
export const VIRTUAL_API = "pi-virtual";

/** The built-in extensions that the pool gives each child, by the functions that make them. */
const BUILT_IN_EXTENSIONS = ["createCodemodeExtension", "createMcpExtension", "createToolSearchExtension"];
/** Where pi queues the providers and models that extensions register while they load. */
const REGISTRATION_QUEUES = [
  "pendingNativeProviderRegistrations",
  "pendingProviderRegistrations",
  "pendingVirtualModelRegistrations",
];

/** What any child uses, and what it does without each. */
const OPTIONAL = {
  getProviderRetrySettings: {
    isPresent: () =>
      ["getProviderRetrySettings", "getRetryEnabled"].every((name) => isFunction(sdk.SettingsManager.prototype, name)),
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
    isPresent: () =>
      ["ProviderIds", "ProviderConfig", "NativeProvider"].every((kind) =>
        isFunction(sdk.ModelRegistry.prototype, `getRegistered${kind}`),
      ),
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

/** What the pool cannot do without. Children then get processes of their own. */
const FOR_THE_POOL: Check[] = [
  ...functions(() => sdk, ["hasTrustRequiringProjectResources", "resolveModelScopeWithDiagnostics"]),
  ["ProjectTrustStore", () => isFunction(sdk.ProjectTrustStore.prototype, "get")],
  ...functions(() => sdk.SettingsManager, ["fromStorage"]),
  ...functions(
    () => sdk.SettingsManager.prototype,
    ["drainErrors", "getGlobalSettings", "getProjectSettings", "getEnabledModels"],
  ),
  ...functions(
    () => sdk.SettingsManager.prototype,
    ["getDefaultProjectTrust", "getDefaultProvider", "getDefaultModel"],
  ),
  ...functions(
    () => sdk.ModelRuntime.prototype,
    ["registerProvider", "registerNativeProvider", "registerVirtualModel", "getRegisteredProviderConfig"],
  ),
  ...functions(() => sdk.ModelRuntime.prototype, ["getAvailableSnapshot", "settleCredentialWrites"]),
  ...options(() => sdk.DefaultResourceLoader, ["extensionsOverride", "resolveProjectTrust"]),
  ...options(() => sdk.AgentSession, ["preflightResult"]),
  [
    "pending*Registrations",
    () => hasExactly(sdk.createExtensionRuntime(), /^pending.*Registrations$/, REGISTRATION_QUEUES),
  ],
  ["the set of built-in extensions", () => hasExactly(sdk, /^create.+Extension$/, BUILT_IN_EXTENSIONS)],
];

/** `ModelRuntime` keeps its reading of models.json to itself. */
export interface ModelsFile {
  config: { getProvider(id: string): unknown };
}

export function has(name: keyof typeof OPTIONAL): boolean {
  return holds(OPTIONAL[name].isPresent);
}

/** A warning for each thing that a child must do without. */
export function fallbackWarnings(): string[] {
  const missing = Object.entries(OPTIONAL).filter(([, { isPresent }]) => !holds(isPresent));
  return missing.map(([name, { otherwise }]) => `${changed([name])}, so ${otherwise}; upgrade muster`);
}

let areRetriesOverruled = false;

/** The fallback for `getProviderRetrySettings`. It holds for the whole process. */
export function overruleRetriesInEachRequest(): void {
  if (areRetriesOverruled) return;
  areRetriesOverruled = true;
  const { prototype } = sdk.ModelRuntime;
  const { streamSimple } = prototype;
  prototype.streamSimple = function (model, context, options) {
    return streamSimple.call(this, model, context, { ...options, maxRetries: 0 });
  };
}

/** Only a runtime key outranks a stored one, and an extension's registry keeps its runtime private. No fallback is safe. */
export async function setRuntimeKey(registry: ModelRegistry, provider: string, key: string): Promise<void> {
  const { runtime } = registry as unknown as { runtime?: unknown };
  if (!(runtime instanceof sdk.ModelRuntime)) throw new Error(`${changed(["ModelRegistry.runtime"])}; upgrade muster`);
  await runtime.setRuntimeApiKey(provider, key);
}

let missingForThePool: string[] | undefined;

/** Throws if this pi cannot be the pool. */
export function checkPool(): void {
  missingForThePool ??= missing(FOR_THE_POOL);
  refuseWithout(missingForThePool);
}

/** As `checkPool`, for what only a live session shows. */
export function checkSession(session: AgentSession): void {
  const checks = [
    ...functions(() => session.agent, ["streamFunction", "transformContext"]),
    ["extensionRunner", () => isFunction(session.extensionRunner, "emit")],
    ["ModelRuntime.config", () => isFunction((session.modelRuntime as unknown as ModelsFile).config, "getProvider")],
  ] satisfies Check[];
  refuseWithout(missing(checks));
}

/** The methods that change a catalogue of models, with any that a later pi adds. */
export function catalogueMutators(): string[] {
  return Object.getOwnPropertyNames(sdk.ModelRuntime.prototype).filter((name) => /^(un)?register[A-Z]/.test(name));
}

function refuseWithout(names: string[]): void {
  if (names.length > 0) throw new Error(`${changed(names)}, which the pool relies on; upgrade muster`);
}

function changed(names: string[]): string {
  return `pi ${sdk.VERSION} has changed ${names.join(", ")}`;
}

function missing(checks: Check[]): string[] {
  return checks.filter(([, isPresent]) => !holds(isPresent)).map(([name]) => name);
}

function holds(isPresent: () => boolean): boolean {
  try {
    return isPresent();
  } catch {
    return false;
  }
}

function functions(owner: () => object, names: string[]): Check[] {
  return names.map((name) => [name, () => isFunction(owner(), name)]);
}

/** pi ignores an option that it does not know, so only the source of the class that reads one shows that it exists. */
function options(reader: () => object, names: string[]): Check[] {
  return names.map((name) => [name, () => new RegExp(`\\b${name}\\b`).test(String(reader()))]);
}

function isFunction(owner: object, name: string): boolean {
  return typeof Reflect.get(owner, name) === "function";
}

function hasExactly(owner: object, pattern: RegExp, sorted: string[]): boolean {
  const found = Object.keys(owner).filter((name) => pattern.test(name));
  return found.sort().join() === sorted.join();
}
