/** The `subagent` tool, as pi wants it. */

import type { AgentToolResult, ExtensionContext, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { piUsage, total } from "./account.ts";
import type { Conversation } from "./conversation.ts";
import { TOOL } from "./generated/constants.ts";
import type { Delivery, Document, Row } from "./generated/protocol.ts";
import { type Arguments, shield, unshield } from "./parameters.ts";
import type { Runs } from "./runs.ts";

/** The run document, and the rows of its card. A call that is about several runs has the rest in `otherRuns`. */
export type Details = (Document & { otherRuns?: Document[]; rows?: Row[] }) | undefined;
export type Tool = ToolDefinition<{ type: "object" }, Details>;
type Result = AgentToolResult<Details>;

export function subagentTool(conversation: Conversation, agents?: string): Tool {
  return {
    name: TOOL.name,
    label: "Subagent",
    description: TOOL.description + (agents ?? TOOL.unknownAgents),
    promptSnippet: TOOL.summary,
    parameters: TOOL.parameters,
    prepareArguments: shield,

    async execute(_id, written, signal, onUpdate, ctx) {
      const { delivery, pending } = await conversation.begin(ctx, withMessage(unshield(written as Arguments), ctx));
      if (!pending) return result(delivery);
      const stopShowing = showProgress(conversation.runs, pending.runIds, onUpdate);
      const answer = await conversation.finish(pending, signal).finally(stopShowing);
      const usage = piUsage(total(answer.charges.map((charge) => charge.usage)));
      return { ...result(answer), usage, isError: answer.isError };
    },
  };
}

/** With pi-subagents' `workflow: true`, the script is in the message that makes the call. */
function withMessage(call: Arguments, ctx: ExtensionContext): Arguments {
  if (String(call.workflow) !== "true") return call;
  const messages = ctx.sessionManager.getBranch().flatMap((entry) => (entry.type === "message" ? [entry.message] : []));
  const parts = messages.findLast((message) => message.role === "assistant")?.content ?? [];
  return { ...call, callingMessage: parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n") };
}

/** Keeps the call's card up to date, until the returned function is called. */
function showProgress(runs: Runs, ids: string[], onUpdate: ((partial: Result) => void) | undefined): () => void {
  const shown = ids.map((id) => runs.get(id));
  const stopListening = runs.onChange(() => {
    // The call's result follows at once, and shows the same.
    if (!shown.some((run) => run.underWay)) return;
    const text = shown.flatMap((run) => run.text ?? []).join("\n\n");
    onUpdate?.(
      result({ text, runs: shown.flatMap((run) => run.document ?? []), rows: shown.flatMap((run) => run.rows) }),
    );
  });
  for (const run of shown) run.cards++;
  runs.changed();
  return () => {
    stopListening();
    for (const run of shown) run.cards--;
    runs.changed();
  };
}

export function details({ runs: [first, ...otherRuns], rows }: Pick<Delivery, "runs" | "rows">): Details {
  return first && { ...first, ...(otherRuns.length > 0 && { otherRuns }), rows };
}

function result({ text, ...shown }: Pick<Delivery, "text" | "runs" | "rows">): Result {
  return { content: [{ type: "text", text }], details: details(shown) };
}
