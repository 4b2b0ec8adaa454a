// Asks the run before each request to a model, and tells it how the request has gone.

import { createHash } from "node:crypto";
import type { AssistantMessage, ProviderResponse } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Ask } from "./child.ts";
import { watchForBytes } from "./liveness.ts";
import type { Message } from "./messages.ts";
import { ai, sdk } from "./pi.ts";
import { has, VIRTUAL_API } from "./pi-internals.ts";
import type { Answer, Prefix, RequestPurpose } from "./protocol.ts";
import { rateLimitOf } from "./rate-limit.ts";

/** One of the run's notes, and the message that it follows. */
interface Note {
  message: Message;
  after: Pick<Message, "role" | "timestamp"> | undefined;
}

/** pi calls a model for three things: a turn, a compaction, and keeping a cache warm. */
export function gateModelCalls(pi: ExtensionAPI, ask: Ask): void {
  const notes: Note[] = [];
  const bytes = watchForBytes(pi, () => void ask({ kind: "model_alive" }));
  let response: ProviderResponse | undefined;

  const permit = async (
    ctx: ExtensionContext,
    purpose: RequestPurpose,
    messages: Message[],
    signal?: AbortSignal,
  ): Promise<Answer> => {
    const { model } = ctx;
    const answer = await ask(
      {
        kind: "model_request",
        purpose,
        model: `${model?.provider}/${model?.id}`,
        prices: model && model.api !== VIRTUAL_API ? model.cost : null,
        ...measured(messages),
      },
      signal,
    );
    if (answer.kind === "granted" && purpose !== "cache_warming") bytes.expect();
    return answer;
  };

  // Unlike `context`, this hook leaves the rest of the transcript as it is, and so keeps the provider's cache.
  pi.on("context_with_system", async ({ messages }, ctx) => {
    response = undefined;
    const answer = await permit(ctx, "turn", messages, ctx.signal);
    if (answer.kind === "denied") return ctx.abort();
    if (answer.note !== null) {
      const last = messages.at(-1);
      const after = last && { role: last.role, timestamp: last.timestamp };
      notes.push({ message: { role: "user", content: answer.note, timestamp: Date.now() }, after });
    }
    return notes.length > 0 ? { messages: withNotes(messages, notes) } : undefined;
  });

  pi.on("session_before_compact", async ({ preparation, signal }, ctx) => {
    const messages = [...preparation.messagesToSummarize, ...preparation.turnPrefixMessages];
    return (await permit(ctx, "compaction", messages, signal)).kind === "denied" ? { cancel: true } : undefined;
  });

  pi.on("cache_warming_decision", async ({ action }, ctx) =>
    action === "warm" && (await permit(ctx, "cache_warming", [])).kind === "denied" ? { action: "stop" } : undefined,
  );

  pi.on("after_provider_response", (event) => {
    response = event;
  });

  pi.on("message_end", ({ message }) => {
    if (message.role !== "assistant") return;
    bytes.stop();
    if (message.stopReason !== "error") {
      if (isUnmetered(message)) void ask({ kind: "unmetered", tokens: tokens([message]) });
    } else if (has("isContextOverflow") && ai.isContextOverflow(message)) {
      void ask({ kind: "context_overflow" });
    } else if (retriesAreOn(pi)) {
      const isRetryable = !has("isRetryableAssistantError") || ai.isRetryableAssistantError(message);
      const limit = rateLimitOf(response, message.errorMessage ?? "", isRetryable);
      if (limit) void ask({ kind: "rate_limited", ...limit });
    }
  });
}

/** pi only logs a hook that throws, and sends the request all the same. So the run is asked in any case. */
function measured(messages: Message[]): { promptTokens: number; prefix: Prefix | null } {
  try {
    return { promptTokens: tokens(messages), prefix: prefix(messages) };
  } catch {
    return { promptTokens: 0, prefix: null };
  }
}

function tokens(messages: Message[]): number {
  if (!has("estimateTokens")) return Math.ceil(JSON.stringify(messages).length / 4);
  return messages.reduce((sum, message) => sum + sdk.estimateTokens(message), 0);
}

function prefix(messages: Message[]): Prefix | null {
  // A fork's first system message is its parent's, and its own follow.
  const system = has("getCurrentSystemMessage") && ai.getCurrentSystemMessage(messages);
  if (!system) return null;
  const text = JSON.stringify({ ...system, timestamp: 0 });
  return { hash: createHash("sha256").update(text).digest("hex"), tokens: tokens([system]) };
}

/** A note keeps its place in every later request. One whose place has been compacted follows the summary. */
function withNotes(messages: Message[], notes: Note[]): Message[] {
  const noted = [...messages];
  for (const { message, after } of notes.toReversed()) {
    const at = noted.findLastIndex(({ role, timestamp }) => role === after?.role && timestamp === after.timestamp);
    noted.splice(Math.max(at, 1) + 1, 0, message);
  }
  return noted;
}

/** A reply that was aborted has no usage on most providers, since that comes last. */
function isUnmetered({ usage, stopReason }: AssistantMessage): boolean {
  return stopReason !== "aborted" && usage.input + usage.output + usage.cacheRead + usage.cacheWrite === 0;
}

function retriesAreOn(pi: ExtensionAPI): boolean {
  const { retry } = pi.getSettings();
  return (retry?.enabled !== false && retry?.maxRetries !== 0) || Boolean(retry?.provider?.maxRetries);
}
