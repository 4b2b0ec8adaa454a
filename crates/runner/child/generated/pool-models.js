import { statSync } from "node:fs";
import { join } from "node:path";
import { sdk } from "./pi.js";
import { catalogueMutators } from "./pi-internals.js";
import { scopes } from "./pool-scope.js";
const HOST_ONLY_PROVIDER = "llama.cpp";
export class SharedModels {
    #host;
    #current;
    #writes = new Set();
    constructor(host) {
        this.#host = host;
        const { runtime } = host;
        const changes = configChanges();
        if (runtime instanceof sdk.ModelRuntime && changes.every((time) => time < performance.timeOrigin)) {
            this.#current = { stamp: changes.join(), runtime: Promise.resolve(guarded(runtime)) };
        }
    }
    async runtimeFor(registrations, ofParent = {}) {
        const providers = registrations.pendingProviderRegistrations.splice(0);
        const natives = registrations.pendingNativeProviderRegistrations.splice(0);
        const virtuals = registrations.pendingVirtualModelRegistrations.splice(0);
        const keys = Object.values(ofParent).filter((provider) => provider.apiKey);
        if (providers.length + natives.length + virtuals.length + keys.length === 0)
            return this.#shared();
        const own = await sdk.ModelRuntime.create({ refreshOnCreate: false });
        for (const { name, config } of providers)
            own.registerProvider(name, config);
        for (const { provider } of natives)
            own.registerNativeProvider(provider);
        for (const { definition } of virtuals)
            own.registerVirtualModel(definition);
        await own.refresh({ allowNetwork: false });
        return own;
    }
    available(runtime) {
        const here = runtime.getAvailableSnapshot().filter((model) => model.provider !== HOST_ONLY_PROVIDER);
        const hostOnly = this.#host.getAvailable().filter((model) => model.provider === HOST_ONLY_PROVIDER);
        return [...here, ...hostOnly].map(({ provider, id }) => ({ provider, id }));
    }
    release(runtime) {
        const written = runtime.settleCredentialWrites().finally(() => this.#writes.delete(written));
        this.#writes.add(written);
    }
    async settleCredentials() {
        await Promise.all(this.#writes);
    }
    #shared() {
        const stamp = configChanges().join();
        if (this.#current?.stamp !== stamp) {
            this.#current = { stamp, runtime: scopes.exit(() => sdk.ModelRuntime.create().then(guarded)) };
        }
        return this.#current.runtime;
    }
}
function configChanges() {
    const changed = (name) => statSync(join(sdk.getAgentDir(), name), { throwIfNoEntry: false })?.ctimeMs ?? 0;
    return ["models.json", "models-store.json", "auth.json"].map(changed);
}
function guarded(runtime) {
    const evict = () => scopes.getStore()?.end("muster_evicted", "an extension changes providers after loading");
    for (const name of catalogueMutators())
        Reflect.set(runtime, name, evict);
    return runtime;
}
