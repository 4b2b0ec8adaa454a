// Builds a pooled child's session. It throws wherever the result might differ from a pi process's.

import type {
  AgentSession,
  CreateAgentSessionOptions,
  ExtensionUIContext,
  ModelRuntime,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import type { Host } from "./host.ts";
import { sdk } from "./pi.ts";
import { checkPool, checkSession } from "./pi-internals.ts";
import type { Launch } from "./pool-io.ts";
import { checkFiles, checkHttpSettings, type HttpSettings, whyModelBlocks } from "./pool-limits.ts";
import type { SharedModels } from "./pool-models.ts";
import { loadResources } from "./pool-resources.ts";

/** What all children of a pool use. */
export interface Shared {
  models: SharedModels;
  ui: ExtensionUIContext;
  /** As they were when the pool started. */
  http: HttpSettings;
}

type ModelOptions = Pick<CreateAgentSessionOptions, "model" | "thinkingLevel" | "scopedModels">;

export async function createSession(launch: Launch, shared: Shared, host: Host): Promise<AgentSession> {
  checkFiles();
  checkPool();
  const { session: file, powers } = launch;
  const sessionManager = file === null ? sdk.SessionManager.inMemory(launch.cwd) : sdk.SessionManager.open(file);
  const cwd = sessionManager.getCwd();
  if (cwd !== launch.cwd) throw new Error(`its session belongs to another folder, ${cwd}`);
  const resources = await loadResources(cwd, launch, host);
  checkHttpSettings(shared.http, resources.settingsManager);
  const registrations = resources.resourceLoader.getExtensions().runtime;
  const modelRuntime = await shared.models.runtimeFor(registrations, launch.setup.providers);
  const continuing = sessionManager.buildSessionContext().messages.length > 0;
  const { session, modelFallbackMessage } = await sdk.createAgentSession({
    ...resources,
    ...(await chooseModel(launch.model, continuing, modelRuntime, resources.settingsManager)),
    ...(powers.tools && { tools: powers.tools }),
    excludeTools: powers.excludeTools,
    cwd,
    modelRuntime,
    sessionManager,
  });
  try {
    checkSession(session);
    const obstacle = modelFallbackMessage ?? (session.model && whyModelBlocks(session.model, modelRuntime));
    if (obstacle !== undefined) throw new Error(obstacle);
  } catch (error) {
    session.dispose();
    throw error;
  }
  if (launch.model.thinking) session.setThinkingLevel(session.thinkingLevel);
  return session;
}

async function chooseModel(
  choice: Launch["model"],
  continuing: boolean,
  runtime: ModelRuntime,
  settings: SettingsManager,
): Promise<ModelOptions> {
  const patterns = settings.getEnabledModels() ?? [];
  const { scopedModels } =
    patterns.length > 0 ? await sdk.resolveModelScopeWithDiagnostics(patterns, runtime) : { scopedModels: [] };
  const options: ModelOptions = { scopedModels, ...(choice.thinking && { thinkingLevel: choice.thinking }) };
  const exactly = (provider: string, id: string): NonNullable<ModelOptions["model"]> => {
    const model = runtime.getModel(provider, id);
    if (!model) throw new Error(`the pool does not know the model ${provider}/${id}`);
    return model;
  };
  if (choice.id) {
    const [provider = "", ...id] = choice.id.split("/");
    return { ...options, model: exactly(provider, id.join("/")) };
  }
  if (continuing) return options;
  const [provider, id] = [settings.getDefaultProvider(), settings.getDefaultModel()];
  const saved = provider && id ? exactly(provider, id) : undefined;
  const isSaved = ({ model }: (typeof scopedModels)[number]): boolean =>
    model.provider === saved?.provider && model.id === saved.id;
  return { ...(scopedModels.find(isSaved) ?? scopedModels[0]), ...options };
}
