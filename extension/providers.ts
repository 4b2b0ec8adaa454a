/** What the parent knows of providers that a fresh pi would not: keys from `--api-key`, and registrations. */

import type { Api, Model } from "@earendil-works/pi-ai";
import { type ExtensionContext, type ModelRegistry, ModelRuntime } from "@earendil-works/pi-coding-agent";
import type { Provider, Providers } from "./generated/protocol.ts";
import { isEmbedded } from "./program.ts";

/** Every pi registers this one itself. */
const BUILT_IN = "llama.cpp";
/** Only its extension can route a virtual model. */
const VIRTUAL_API = "pi-virtual";

export async function parentsProviders({ modelRegistry: registry, model }: ExtensionContext): Promise<Providers> {
  const providers: Providers = {};
  for (const id of registry.getRegisteredProviderIds()) {
    if (id !== BUILT_IN) providers[id] = registration(registry, id);
  }
  if (isEmbedded && model && model.api !== VIRTUAL_API && !providers[model.provider]) {
    const own = await beyondUsersFiles(registry, model);
    if (own.config || own.apiKey) providers[model.provider] = own;
  }
  for (const id of new Set(registry.getAll().map(({ provider }) => provider))) {
    if (registry.getProviderAuthStatus(id).source !== "runtime") continue;
    const apiKey = await registry.getApiKeyForProvider(id);
    if (!apiKey) throw new Error(`The --api-key for ${id} cannot be passed on, and a child would use a stored key.`);
    providers[id] = { ...providers[id], apiKey };
  }
  return providers;
}

function registration(registry: ModelRegistry, id: string): Provider {
  const config = registry.getRegisteredProviderConfig(id);
  if (!config || config.streamSimple || config.oauth)
    return { hasCode: true, config: { models: models(registry, id) } };
  const { images, classifiers, refreshModels, ...data } = config;
  return { config: refreshModels ? { ...data, models: models(registry, id) } : data };
}

/** A program that embeds pi may keep its models and keys anywhere. A child reads only the user's files. */
async function beyondUsersFiles(registry: ModelRegistry, model: Model<Api>): Promise<Provider> {
  const files = await ModelRuntime.create({ refreshOnCreate: false });
  const auth = registry.isUsingOAuth(model) ? undefined : await registry.getApiKeyAndHeaders(model);
  const { apiKey, headers = {} } = auth?.ok ? auth : {};
  const stored = apiKey && (await files.getAuth(model.provider).catch(() => undefined))?.auth.apiKey;
  const known = files.getModels(model.provider).some(({ baseUrl }) => baseUrl === model.baseUrl);
  const others = models(registry, model.provider).filter(({ id }) => id !== model.id);
  const literal = Object.entries(headers).flatMap(([name, value]) => (value ? [[name, escapeValue(value)]] : []));
  return {
    ...(apiKey !== stored && { apiKey }),
    ...(!known && { config: { models: [model, ...others], headers: Object.fromEntries(literal) } }),
  };
}

/** pi reads `$NAME` and `!command` in a configured value. */
function escapeValue(value: string): string {
  return value.replace(/\$|^!/g, (sign) => `$${sign}`);
}

function models(registry: ModelRegistry, provider: string): Model<Api>[] {
  return registry.getAll().filter((model) => model.provider === provider && model.api !== VIRTUAL_API);
}
