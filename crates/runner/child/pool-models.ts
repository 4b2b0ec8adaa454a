// One catalogue of models and keys for all pooled children that leave it as it is.

import { statSync } from "node:fs";
import { join } from "node:path";
import type { LoadExtensionsResult, ModelRegistry, ModelRuntime } from "@earendil-works/pi-coding-agent";
import { sdk } from "./pi.ts";
import { catalogueMutators } from "./pi-internals.ts";
import { scopes } from "./pool-scope.ts";
import type { Providers } from "./protocol.ts";

type Registrations = LoadExtensionsResult["runtime"];

/** pi does not export this provider's extension, so only the host's own catalogue has it. */
const HOST_ONLY_PROVIDER = "llama.cpp";

export class SharedModels {
  readonly #host: ModelRegistry;
  #current: { stamp: string; runtime: Promise<ModelRuntime> } | undefined;
  /** The credential writes, such as token refreshes, that ended children have left under way. */
  readonly #writes = new Set<Promise<void>>();

  constructor(host: ModelRegistry) {
    this.#host = host;
    // pi has just built a catalogue for itself, which saves building the first.
    const { runtime } = host as unknown as { runtime?: unknown };
    const changes = configChanges();
    if (runtime instanceof sdk.ModelRuntime && changes.every((time) => time < performance.timeOrigin)) {
      this.#current = { stamp: changes.join(), runtime: Promise.resolve(guarded(runtime)) };
    }
  }

  /** The catalogue for a child whose extensions have made these registrations. No parent's key enters the shared one. */
  async runtimeFor(registrations: Registrations, ofParent: Providers = {}): Promise<ModelRuntime> {
    const providers = registrations.pendingProviderRegistrations.splice(0);
    const natives = registrations.pendingNativeProviderRegistrations.splice(0);
    const virtuals = registrations.pendingVirtualModelRegistrations.splice(0);
    const keys = Object.values(ofParent).filter((provider) => provider.apiKey);
    if (providers.length + natives.length + virtuals.length + keys.length === 0) return this.#shared();
    const own = await sdk.ModelRuntime.create({ refreshOnCreate: false });
    for (const { name, config } of providers) own.registerProvider(name, config);
    for (const { provider } of natives) own.registerNativeProvider(provider);
    for (const { definition } of virtuals) own.registerVirtualModel(definition);
    await own.refresh({ allowNetwork: false });
    return own;
  }

  /** The models that a child with this catalogue can call, here or else in a process of its own. */
  available(runtime: ModelRuntime): { provider: string; id: string }[] {
    const here = runtime.getAvailableSnapshot().filter((model) => model.provider !== HOST_ONLY_PROVIDER);
    const hostOnly = this.#host.getAvailable().filter((model) => model.provider === HOST_ONLY_PROVIDER);
    return [...here, ...hostOnly].map(({ provider, id }) => ({ provider, id }));
  }

  /** A child is done with this catalogue. A refresh that it began goes on without it. */
  release(runtime: ModelRuntime): void {
    const written = runtime.settleCredentialWrites().finally(() => this.#writes.delete(written));
    this.#writes.add(written);
  }

  /** A refreshed token that is not saved would sign the user out. */
  async settleCredentials(): Promise<void> {
    await Promise.all(this.#writes);
  }

  #shared(): Promise<ModelRuntime> {
    const stamp = configChanges().join();
    if (this.#current?.stamp !== stamp) {
      this.#current = { stamp, runtime: scopes.exit(() => sdk.ModelRuntime.create().then(guarded)) };
    }
    return this.#current.runtime;
  }
}

function configChanges(): number[] {
  const changed = (name: string): number =>
    statSync(join(sdk.getAgentDir(), name), { throwIfNoEntry: false })?.ctimeMs ?? 0;
  return ["models.json", "models-store.json", "auth.json"].map(changed);
}

/** A change would reach the other children, so the child that tries one leaves the pool. */
function guarded(runtime: ModelRuntime): ModelRuntime {
  const evict = (): void => scopes.getStore()?.end("muster_evicted", "an extension changes providers after loading");
  for (const name of catalogueMutators()) Reflect.set(runtime, name, evict);
  return runtime;
}
