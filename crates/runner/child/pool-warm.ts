// Loads, while the pool waits, what pi would otherwise load during the first child's first turn.

import type { Api, Model, SimpleStreamOptions, StreamFunction } from "@earendil-works/pi-ai";
import { ai } from "./pi.ts";
import { createSession, type Shared } from "./pool-session.ts";
import type { Launch } from "./protocol.ts";

/** The clients that are known to reach the network only through the `fetch` that they are given. */
const REHEARSABLE = new Set(["anthropic-messages", "openai-completions", "openai-responses"]);

/** It runs nobody's extensions, reads no key and sends nothing. */
export async function warmUp(cwd: string, shared: Shared): Promise<void> {
  try {
    const session = await createSession(bareLaunch(cwd), shared);
    const { model } = session;
    session.dispose();
    if (model && REHEARSABLE.has(model.api)) await rehearse(model);
  } catch {
    // The first real child meets, and reports, whatever went wrong.
  }
}

async function rehearse(model: Model<Api>): Promise<void> {
  const nowhere = "data:text/event-stream,";
  const messages = [{ role: "user" as const, content: "-", timestamp: 0 }];
  const options = { apiKey: "-", maxRetries: 0, fetch: () => fetch(nowhere) };
  // Extensions get pi-ai's wider "compat" entry under this name.
  const { streamSimple } = ai as unknown as { streamSimple: StreamFunction<Api, SimpleStreamOptions> };
  await streamSimple({ ...model, baseUrl: nowhere }, ai.normalizeContext({ messages }), options).result();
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
      subagent: null,
    },
    env: {},
  };
}
