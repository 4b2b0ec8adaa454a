// What pi sets up once for a whole process, so that the pool cannot always give a child what its own process would.

import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Api, Model } from "@earendil-works/pi-ai";
import type { ModelRuntime, SettingsManager } from "@earendil-works/pi-coding-agent";
import { sdk } from "./pi.ts";
import { type ModelsFile, VIRTUAL_API } from "./pi-internals.ts";
import { piWasReplaced, REPLACED } from "./upgrade.ts";

/** This pool cannot run the child, but one that is started now could. */
export class Outdated extends Error {}

/** The settings that pi applies to its one HTTP client. */
export type HttpSettings = Pick<ReturnType<SettingsManager["getGlobalSettings"]>, "httpProxy" | "httpIdleTimeoutMs">;

export function checkFiles(): void {
  if (piWasReplaced()) throw new Outdated(REPLACED);
  // pi runs such a command once in a process, and keeps its output or its failure.
  const keys = join(sdk.getAgentDir(), "auth.json");
  const changedAt = statSync(keys, { throwIfNoEntry: false })?.ctimeMs ?? 0;
  if (changedAt > performance.timeOrigin && /"key"\s*:\s*"!/.test(readFileSync(keys, "utf8"))) {
    throw new Outdated("auth.json, which takes a key from a command, has changed since pi started");
  }
}

export function checkHttpSettings(inForce: HttpSettings, settings: SettingsManager): void {
  const { httpProxy, httpIdleTimeoutMs } = settings.getGlobalSettings();
  if (httpProxy !== inForce.httpProxy || httpIdleTimeoutMs !== inForce.httpIdleTimeoutMs) {
    throw new Outdated("the HTTP settings have changed since pi started");
  }
  if ((settings.getProjectSettings().httpIdleTimeoutMs ?? httpIdleTimeoutMs) !== httpIdleTimeoutMs) {
    throw new Error("the project sets its own `httpIdleTimeoutMs`");
  }
}

/** pi runs a provider's `!command` before each request, and blocks its whole process meanwhile. */
export function whyModelBlocks(model: Model<Api>, runtime: ModelRuntime): string | undefined {
  // A virtual model may send a request to any other.
  const reachable = model.api === VIRTUAL_API ? runtime.getAvailableSnapshot() : [model];
  const { config } = runtime as unknown as ModelsFile;
  const blocking = [...new Set(reachable.map(({ provider }) => provider))].find((id) =>
    runsCommand([config.getProvider(id), runtime.getRegisteredProviderConfig(id)]),
  );
  return blocking && `the provider ${blocking} takes a key or a header from a command`;
}

/** Headers can be set for the provider, for one of its models, or in an override. */
function runsCommand(config: unknown): boolean {
  if (Array.isArray(config)) return config.some(runsCommand);
  const { apiKey, headers, models, modelOverrides } = (config ?? {}) as Record<string, unknown>;
  const values = [apiKey, ...Object.values(headers ?? {})];
  const ofModels = [...Object.values(models ?? {}), ...Object.values(modelOverrides ?? {})];
  return values.some((value) => typeof value === "string" && value.startsWith("!")) || runsCommand(ofModels);
}
