// The providers that pi's files do not give a child: its parent's `--api-key` and registrations, and late ones of its own.

import { isDeepStrictEqual } from "node:util";
import type { ExtensionAPI, ModelRegistry, ProviderConfig } from "@earendil-works/pi-coding-agent";
import type { Host } from "./host.ts";
import { has, setRuntimeKey } from "./pi-internals.ts";
import type { Registration, Setup } from "./protocol.ts";

/** A child that lacks any of it does not start, since it could be served by another provider, or paid for by another key. */
export function installProviders(pi: ExtensionAPI, setup: Setup, host: Host): void {
  const refuse = (reason: string): void => host.end("muster_declined", reason);
  const providers = Object.entries(setup.providers ?? {});
  const required = setup.requiredProviders ?? {};
  if (providers.length + Object.keys(required).length === 0) return;

  // pi picks the model before `session_start`, in which an extension may still add a provider's code.
  for (const [id, { config, hasCode }] of providers) {
    if (config && (!hasCode || id in required)) pi.registerProvider(id, config as ProviderConfig);
  }

  pi.on("session_start", async (_event, { modelRegistry }) => {
    for (const [id, { apiKey }] of providers) {
      if (!apiKey) continue;
      await setRuntimeKey(modelRegistry, id, apiKey).catch((error: Error) => {
        refuse(`cannot use the parent's key for \`${id}\`: ${error.message}`);
      });
    }
  });

  // This follows every extension's `session_start`.
  pi.on("resources_discover", (_event, { modelRegistry }) => {
    if (!has("getRegisteredProviderConfig")) {
      refuse("this pi does not say which providers a child has, so the parent's cannot be checked; upgrade muster");
      return;
    }
    for (const [id, { config, hasCode }] of providers) {
      // The parent may have changed a provider since its extension registered it.
      if (!config || hasCode || isDeepStrictEqual(config, modelRegistry.getRegisteredProviderConfig(id))) continue;
      pi.registerProvider(id, config as ProviderConfig);
    }
    const missing = Object.entries(required).find(([id, kind]) => !isRegistered(modelRegistry, id, kind));
    if (!missing) return;
    refuse(
      `the parent registered provider \`${missing[0]}\`, and no extension of this child does; ` +
        "add the extension that does to `extensions`, or name a model of another provider",
    );
  });
}

/** pi lists a new provider's models in the background. Until it is done, they can be neither found nor chosen. */
export function awaitLateProviders(pi: ExtensionAPI): void {
  if (!has("getRegisteredProviderConfig")) return;
  let atStart = new Map<string, unknown>();

  pi.on("session_start", (_event, { modelRegistry }) => {
    atStart = registrations(modelRegistry);
  });

  pi.on("resources_discover", async (_event, { modelRegistry }) => {
    const late = [...registrations(modelRegistry)].filter(([id, registration]) => atStart.get(id) !== registration);
    if (late.length === 0) return;
    await modelRegistry.refresh({ allowNetwork: false });
    // pi drops the result of a refresh that one of its own overtakes.
    const listed = new Set(modelRegistry.getAvailable().map(({ provider }) => provider));
    if (late.some(([id]) => !listed.has(id))) await modelRegistry.refresh({ allowNetwork: false });
  });
}

/** By provider ID. Registering one again gives it a new object. */
function registrations(registry: ModelRegistry): Map<string, unknown> {
  const of = (id: string): unknown =>
    registry.getRegisteredNativeProvider(id) ?? registry.getRegisteredProviderConfig(id);
  return new Map(registry.getRegisteredProviderIds().map((id) => [id, of(id)]));
}

function isRegistered(registry: ModelRegistry, provider: string, kind: Registration): boolean {
  if (registry.getRegisteredNativeProvider(provider)) return true;
  const config = registry.getRegisteredProviderConfig(provider);
  return Boolean(kind === "code" ? (config?.streamSimple ?? config?.oauth) : config);
}
