// The tools by which a child turns to its run: with a question, or with a plan of its own.

import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Ask } from "./child.ts";
import { type Request, SUBAGENT_TOOL } from "./protocol.ts";

type Parameters = ToolDefinition["parameters"];
type Result = Awaited<ReturnType<ToolDefinition["execute"]>>;

export function contactTool(ask: Ask): ToolDefinition {
  const reason = { type: "string", enum: ["need_decision", "progress_update"] };
  return {
    name: "contact_supervisor",
    label: "Contact supervisor",
    description:
      "need_decision asks whoever gave you the task, and waits for the reply. Use it only when you cannot " +
      "sensibly decide yourself. progress_update passes on news, and returns at once.",
    parameters: object({ reason, message: { type: "string" } }, ["reason", "message"]),
    execute(_call, written, signal) {
      const { reason, message } = written as { reason: string; message: string };
      return relay(ask, { kind: reason === "need_decision" ? "question" : "progress", text: message }, signal);
    },
  };
}

export function subagentTool(agents: string, ask: Ask): ToolDefinition {
  return {
    name: SUBAGENT_TOOL.name,
    label: "Subagent",
    description: SUBAGENT_TOOL.description + agents,
    parameters: SUBAGENT_TOOL.parameters,
    // pi would refuse a sloppy value that the run can read. Under an undeclared name, the call passes unchecked.
    prepareArguments: (plan) => ({ plan }),
    execute(_call, prepared, signal) {
      const { plan = {} } = prepared as { plan?: unknown };
      return relay(ask, { kind: "delegate", plan }, signal);
    },
  };
}

function object(properties: object, required: string[]): Parameters {
  return { type: "object", properties, required } as Parameters;
}

async function relay(ask: Ask, request: Request, signal: AbortSignal | undefined): Promise<Result> {
  const answer = await ask(request, signal);
  if (answer.kind === "denied") throw new Error(answer.reason);
  return { content: [{ type: "text", text: answer.note ?? "" }], details: undefined };
}
