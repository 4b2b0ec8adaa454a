/** The `subagent` tool. */

import type { Usage } from "@earendil-works/pi-ai";
import type { AgentToolResult, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { follow } from "./foreground.ts";
import type { Document, Plan } from "./generated/protocol.ts";
import { DESCRIPTION, PARAMETERS } from "./parameters.ts";
import type { Server } from "./server.ts";
import { errorText, lostText, progressText, resultText } from "./text.ts";

export const TOOL_NAME = "subagent";

export function subagentTool(server: Server): ToolDefinition<typeof PARAMETERS, Document> {
  return {
    name: TOOL_NAME,
    label: "Subagent",
    description: DESCRIPTION,
    promptSnippet: "Delegate work to child agents: one, several in parallel, or a chain",
    parameters: PARAMETERS,

    async execute(_id, plan, signal, onUpdate, ctx) {
      const connection = await server.connect(ctx);
      let latest = await connection.call("run.start", { plan: plan as Plan }).catch((error: unknown) => {
        throw new Error(errorText(error));
      });
      const onProgress = (run: Document) => {
        latest = run;
        onUpdate?.({ content: [{ type: "text", text: progressText(run) }], details: run });
      };
      onProgress(latest);
      try {
        const run = await follow(connection, latest.runId, { signal, onProgress });
        return result(run, resultText(run));
      } catch (error) {
        return result(latest, lostText(latest, error));
      }
    },
  };
}

function result(run: Document, text: string): AgentToolResult<Document> {
  return { content: [{ type: "text", text }], details: run, usage: piUsage(run), isError: !run.success };
}

/** The document has one figure for cost, so pi's breakdown stays at zero. */
function piUsage({ usage: { input, output, cacheRead, cacheWrite, cost } }: Document): Usage {
  return {
    input,
    output,
    cacheRead,
    cacheWrite,
    totalTokens: input + output + cacheRead + cacheWrite,
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: cost },
  };
}
