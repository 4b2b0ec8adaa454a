// A fork that keeps its parent's list of tools cannot add its own to it, and a model calls only what is listed. So it
// calls them indirectly, through the parent's `subagent`. Such a call becomes a direct one before pi or the run sees it.

import type { SystemMessage, Tool, ToolCall } from "@earendil-works/pi-ai";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Message } from "./messages.ts";
import { SUBAGENT_TOOL } from "./protocol.ts";

const CARRIER = SUBAGENT_TOOL.name;
const PREFIX = "tool:";
/** It uses only fields that `subagent` declares, since some providers allow no others. */
const HOW = `call ${CARRIER} with {"agent": "${PREFIX}NAME", "task": "its arguments, as a JSON object"}`;

export function canCallIndirectly(listed: Tool[]): boolean {
  return listed.some((tool) => tool.name === CARRIER);
}

export function describeToolChanges({ toolsAdded = [], toolsRemoved = [] }: SystemMessage): string[] {
  const lost = toolsRemoved.map(({ name }) => name).filter((name) => !toolsAdded.some((tool) => tool.name === name));
  const refused = lost.filter((name) => name !== CARRIER);
  const delegation = toolsAdded.find((tool) => tool.name === CARRIER);
  const gained = toolsAdded.filter((tool) => tool !== delegation);
  const definitions = gained.map((tool) => `- ${tool.name}: ${tool.description} ${JSON.stringify(tool.parameters)}`);
  return [
    refused.length > 0 && `These tools are listed but are not yours, and a call is refused: ${refused.join(", ")}.`,
    lost.includes(CARRIER) && "You cannot delegate.",
    delegation !== undefined && `For you, ${CARRIER} does this: ${delegation.description}`,
    gained.length > 0 && [`You also have the tools below. To use one, ${HOW}.`, ...definitions].join("\n"),
  ].filter((text) => text !== false);
}

/** Shows a model its earlier calls in the form that it must use. */
export class IndirectCalls {
  readonly #tools = new Set<string>();

  add(tools: Tool[]): void {
    for (const { name } of tools) if (name !== CARRIER) this.#tools.add(name);
  }

  asWritten(message: Message): Message {
    if (message.role === "toolResult" && this.#tools.has(message.toolName)) return { ...message, toolName: CARRIER };
    if (message.role !== "assistant") return message;
    const content = message.content.map((part) => {
      if (part.type !== "toolCall" || !this.#tools.has(part.name)) return part;
      return { ...part, name: CARRIER, arguments: { agent: PREFIX + part.name, task: JSON.stringify(part.arguments) } };
    });
    return { ...message, content };
  }
}

export function acceptIndirectCalls(pi: ExtensionAPI): void {
  /** The calls whose arguments are no JSON object. They stay calls of `subagent`, and fail. */
  const unreadable = new Set<string>();

  const direct = (call: ToolCall): ToolCall => {
    const { agent, task = {} } = call.arguments;
    if (call.name !== CARRIER || typeof agent !== "string" || !agent.startsWith(PREFIX)) return call;
    const written = readArguments(task);
    if (written) return { ...call, name: agent.slice(PREFIX.length), arguments: written };
    unreadable.add(call.id);
    return call;
  };

  pi.on("message_end", ({ message }) => {
    if (message.role === "assistant") {
      const content = message.content.map((part) => (part.type === "toolCall" ? direct(part) : part));
      return { message: { ...message, content } };
    }
    if (message.role !== "toolResult" || !unreadable.delete(message.toolCallId)) return undefined;
    const text = `Nothing was run: "task" is not a valid JSON object. To use the tool, ${HOW}.`;
    return { message: { ...message, content: [{ type: "text", text }] } };
  });
}

function readArguments(task: unknown): ToolCall["arguments"] | undefined {
  try {
    const value: unknown = typeof task === "string" ? JSON.parse(task) : task;
    const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
    return isObject ? (value as ToolCall["arguments"]) : undefined;
  } catch {
    return undefined;
  }
}
