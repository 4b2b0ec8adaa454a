// A fork: it is told that it is now the child, and its requests begin as its parent's did, so that it reads the parent's
// cache. Only requests are changed. The session has the child's true prompt and tools, and pi runs no other tool.

import type { ToolCall } from "@earendil-works/pi-ai";
import type { BuildSystemPromptOptions, ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { markInheritedPart, replaceText } from "./fork-payload.ts";
import { type Delivery, keepPrefix } from "./fork-prefix.ts";
import { acceptIndirectCalls, canCallIndirectly } from "./fork-tools.ts";
import {
  FORK_NOTICE,
  isForkNotice,
  isReply,
  type Message,
  messagesOnBranch,
  ownReplies,
  promptTokens,
} from "./messages.ts";
import { ai } from "./pi.ts";
import { has } from "./pi-internals.ts";
import type { ForkSetup } from "./protocol.ts";

/** Must follow `shapePrompt`. */
export function installFork(pi: ExtensionAPI, fork: ForkSetup): void {
  /** An extension that loads later may set `forceSystemPrompt` in these options, most often to `text` and more. */
  let own: { options: BuildSystemPromptOptions; text: string } | undefined;
  /** What the next request needs in place of the child's part of such a prompt. */
  let parentsPrompt: string | undefined;

  pi.on("session_start", (_event, ctx) => {
    const session = ctx.sessionManager.getSessionId();
    const notice = messagesOnBranch(ctx).findLast(isForkNotice);
    if (notice?.role === "custom" && notice.details === session) return;
    pi.sendMessage({ customType: FORK_NOTICE, content: fork.notice, display: true, details: session });
  });

  pi.on("before_agent_start", (event) => {
    own = { options: event.systemPromptOptions, text: event.systemPrompt };
  });

  pi.on("context_with_system", (event, ctx) => {
    parentsPrompt = undefined;
    const messages = closeParentsCalls(event.messages, fork.openCallResult);
    const start = messages.findIndex(
      (message, at) => isForkNotice(message) && isCached(messages.slice(0, at), fork, ctx),
    );
    if (start < 0 || !has("getCurrentSystemMessage")) return { messages };

    const inherited = messages.slice(0, start);
    const isForced = own?.options.forceSystemPrompt !== undefined;
    const delivery: Delivery = takesLateChanges(ctx) && !isForced ? "system" : "user";
    if (delivery === "user" && !canCallIndirectly(ai.getCurrentTools(inherited))) return { messages };
    if (isForced) parentsPrompt = ai.getCurrentSystemPrompt(inherited);
    return { messages: keepPrefix(inherited, messages.slice(start), delivery) };
  });

  pi.on("before_provider_request", ({ payload }, ctx) => {
    if (own && parentsPrompt !== undefined) replaceText(payload, own.text, parentsPrompt);
    if (ownReplies(ctx).length === 0) markInheritedPart(payload);
    return payload;
  });

  acceptIndirectCalls(pi);
}

/** Whether this model has cached enough of the parent's conversation. */
function isCached(inherited: Message[], { minSharedTokens }: ForkSetup, { model }: ExtensionContext): boolean {
  const reply = inherited.findLast(isReply);
  if (!reply || !model || reply.provider !== model.provider || reply.model !== model.id) return false;
  const hasCache = model.cost.cacheRead > 0 || reply.usage.cacheRead > 0;
  return hasCache && minSharedTokens !== null && promptTokens(reply) >= minSharedTokens;
}

function takesLateChanges({ model }: ExtensionContext): boolean {
  const compat: Record<string, unknown> = { ...model?.compat };
  const takesTools = compat.supportsMidConvoToolChanges === true || compat.supportsAdditionalTools === true;
  return compat.supportsMidConvoSystemMessages === true && takesTools;
}

/** Gives a result to each call that the parent had open at the fork, which pi would show as an error. */
function closeParentsCalls(messages: Message[], text: string): Message[] {
  const closed: Message[] = [];
  let open: ToolCall[] = [];
  for (const message of messages) {
    if (isForkNotice(message)) closed.push(...open.map((call) => result(call, text)));
    if (message.role === "toolResult") open = open.filter((call) => call.id !== message.toolCallId);
    else if (isReply(message)) open = message.content.filter((part) => part.type === "toolCall");
    else if (message.role !== "system") open = [];
    closed.push(message);
  }
  return closed;
}

function result({ id, name }: ToolCall, text: string): Message {
  const content = [{ type: "text" as const, text }];
  return { role: "toolResult", toolCallId: id, toolName: name, content, isError: false, timestamp: 0 };
}
