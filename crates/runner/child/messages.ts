// The messages of a pi session.

import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ContextEvent, ExtensionContext } from "@earendil-works/pi-coding-agent";

export type Message = ContextEvent["messages"][number];
type Reply = AssistantMessage & { stopReason: Exclude<AssistantMessage["stopReason"], "error" | "aborted"> };

/** The type of the message at which a fork's own conversation begins. */
export const FORK_NOTICE = "muster-fork";

export function userMessage(text: string, timestamp: number): Message {
  return { role: "user", content: [{ type: "text", text }], timestamp };
}

/** Those that a compaction has replaced too. */
export function messagesOnBranch(ctx: ExtensionContext): Message[] {
  return ctx.sessionManager.getBranch().flatMap((entry): Message | [] => {
    if (entry.type === "message") return entry.message;
    return entry.type === "custom_message" ? { ...entry, role: "custom", timestamp: 0 } : [];
  });
}

export function isForkNotice(message: Message): boolean {
  return message.role === "custom" && message.customType === FORK_NOTICE;
}

/** pi leaves a reply that failed out of later requests. */
export function isReply(message: Message): message is Reply {
  return message.role === "assistant" && message.stopReason !== "error" && message.stopReason !== "aborted";
}

/** The child's replies, without those that it has from a parent. */
export function ownReplies(ctx: ExtensionContext): AssistantMessage[] {
  const messages = messagesOnBranch(ctx);
  return messages.slice(messages.findLastIndex(isForkNotice) + 1).filter(isReply);
}

/** The size of the request that a reply answered. */
export function promptTokens({ usage }: AssistantMessage): number {
  return usage.input + usage.cacheRead + usage.cacheWrite;
}
