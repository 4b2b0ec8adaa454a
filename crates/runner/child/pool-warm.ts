// Runs, while the pool waits, the code of a child's first turns, which Node would otherwise load and compile then.

import { devNull } from "node:os";
import { setImmediate } from "node:timers/promises";
import type { Api, Model, SimpleStreamOptions, StreamFunction, TranscriptContext } from "@earendil-works/pi-ai";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import { ai } from "./pi.ts";
import type { Launch } from "./pool-io.ts";
import { type Scope, scopes } from "./pool-scope.ts";
import { createSession, type Shared } from "./pool-session.ts";

/** The clients that are known to reach the network only through the `fetch` that they are given. */
const REHEARSABLE = new Set(["anthropic-messages", "openai-completions", "openai-responses"]);
const REHEARSALS = 12;

/**
 * It runs nobody's extensions, reads no key and sends nothing. Whatever a later pi does with a rehearsal, its scope can open no
 * connection. It gives way once the pool has work.
 */
export async function warmUp(cwd: string, shared: Shared, isIdle: () => boolean): Promise<void> {
  // Bun's `fetch` does not go through the sockets that a scope controls.
  if (process.versions.bun) return;
  const ignore = (): void => undefined;
  const scope: Scope = { cwd, env: process.env, marks: {}, isOffline: true, log: ignore, warn: ignore, end: ignore };
  try {
    for (let round = 0; round < REHEARSALS && isIdle(); round++) {
      const session = await createSession(bareLaunch(cwd), shared, scope);
      await scopes.run(scope, () => rehearse(session, isIdle)).finally(() => session.dispose());
      await setImmediate();
    }
  } catch {
    // The first real child meets, and reports, whatever went wrong.
  }
}

/** Two turns, whose requests are built for real and whose replies are made up. */
async function rehearse({ agent, model }: AgentSession, isIdle: () => boolean): Promise<void> {
  if (!model || !isIdle()) return;
  const call = ai.fauxAssistantMessage(ai.fauxToolCall("read", { path: devNull }), { stopReason: "toolUse" });
  const replies = [call];
  // That is where extensions run, and ours would ask a run that there is not.
  agent.transformContext = async (messages) => messages;
  agent.streamFunction = async (_model, context) => {
    if (REHEARSABLE.has(model.api)) await buildRequest(model, context);
    const [stream, message] = [ai.createAssistantMessageEventStream(), replies.pop() ?? ai.fauxAssistantMessage("-")];
    stream.push({ type: "start", partial: message });
    stream.push({ type: "done", reason: message === call ? "toolUse" : "stop", message });
    return stream;
  };
  await agent.prompt("-");
}

async function buildRequest(model: Model<Api>, context: TranscriptContext): Promise<void> {
  const nowhere = "data:text/event-stream,";
  const options = { apiKey: "-", maxRetries: 0, fetch: () => fetch(nowhere) };
  // Extensions get pi-ai's wider "compat" entry under this name.
  const { streamSimple } = ai as unknown as { streamSimple: StreamFunction<Api, SimpleStreamOptions> };
  await streamSimple({ ...model, baseUrl: nowhere }, context, options).result();
}

function bareLaunch(cwd: string): Launch {
  return {
    cwd,
    session: null,
    model: {},
    powers: {
      excludeTools: [],
      mcp: "off",
      ambientExtensions: "off",
      ambientSkills: "on",
      contextFiles: "on",
      projectTrusted: false,
    },
    setup: {
      replacePrompt: null,
      appendPrompt: "",
      outputSchema: null,
      askBeforeTools: false,
      askBeforeModel: false,
      mcpTools: [],
      subagent: null,
      worktree: null,
      notes: [],
      hasOwnFolder: false,
      fork: null,
    },
    env: {},
  };
}
