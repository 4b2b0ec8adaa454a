// The tools by which a child turns to its run: with a question, or with a plan of its own.

import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Ask } from "./child.ts";
import type { Request } from "./protocol.ts";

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
  const step = { agent: { type: "string" }, task: { type: "string" } };
  const steps = { type: "array", items: object(step, []) };
  return {
    name: "subagent",
    label: "Subagent",
    description:
      "Delegates work, and returns the answers. Give one of: `task`; `tasks`, which run side by side; or `chain`, " +
      `whose steps run in order and see {previous}. A child knows only its task. Allowed agents: ${agents}.`,
    parameters: object({ ...step, tasks: steps, chain: steps }, []),
    execute: (_call, plan, signal) => relay(ask, { kind: "delegate", plan }, signal),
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
