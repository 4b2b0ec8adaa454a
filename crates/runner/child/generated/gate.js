import { createHash } from "node:crypto";
import { watchForBytes } from "./liveness.js";
import { ai, sdk } from "./pi.js";
import { has, VIRTUAL_API } from "./pi-internals.js";
import { rateLimitOf } from "./rate-limit.js";
export function gateModelCalls(pi, ask) {
    const notes = [];
    const bytes = watchForBytes(pi, () => void ask({ kind: "model_alive" }));
    let response;
    const permit = async (ctx, purpose, messages, signal) => {
        const { model } = ctx;
        const answer = await ask({
            kind: "model_request",
            purpose,
            model: `${model?.provider}/${model?.id}`,
            prices: model && model.api !== VIRTUAL_API ? model.cost : null,
            ...measured(messages),
        }, signal);
        if (answer.kind === "granted" && purpose !== "cache_warming")
            bytes.expect();
        return answer;
    };
    pi.on("context_with_system", async ({ messages }, ctx) => {
        response = undefined;
        const answer = await permit(ctx, "turn", messages, ctx.signal);
        if (answer.kind === "denied")
            return ctx.abort();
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
    pi.on("cache_warming_decision", async ({ action }, ctx) => action === "warm" && (await permit(ctx, "cache_warming", [])).kind === "denied" ? { action: "stop" } : undefined);
    pi.on("after_provider_response", (event) => {
        response = event;
    });
    pi.on("message_end", ({ message }) => {
        if (message.role !== "assistant")
            return;
        bytes.stop();
        if (message.stopReason !== "error") {
            if (isUnmetered(message))
                void ask({ kind: "unmetered", tokens: tokens([message]) });
        }
        else if (has("isContextOverflow") && ai.isContextOverflow(message)) {
            void ask({ kind: "context_overflow" });
        }
        else if (retriesAreOn(pi)) {
            const isRetryable = !has("isRetryableAssistantError") || ai.isRetryableAssistantError(message);
            const limit = rateLimitOf(response, message.errorMessage ?? "", isRetryable);
            if (limit)
                void ask({ kind: "rate_limited", ...limit });
        }
    });
}
function measured(messages) {
    try {
        return { promptTokens: tokens(messages), prefix: prefix(messages) };
    }
    catch {
        return { promptTokens: 0, prefix: null };
    }
}
function tokens(messages) {
    if (!has("estimateTokens"))
        return Math.ceil(JSON.stringify(messages).length / 4);
    return messages.reduce((sum, message) => sum + sdk.estimateTokens(message), 0);
}
function prefix(messages) {
    const system = has("getCurrentSystemMessage") && ai.getCurrentSystemMessage(messages);
    if (!system)
        return null;
    const text = JSON.stringify({ ...system, timestamp: 0 });
    return { hash: createHash("sha256").update(text).digest("hex"), tokens: tokens([system]) };
}
function withNotes(messages, notes) {
    const noted = [...messages];
    for (const { message, after } of notes.toReversed()) {
        const at = noted.findLastIndex(({ role, timestamp }) => role === after?.role && timestamp === after.timestamp);
        noted.splice(Math.max(at, 1) + 1, 0, message);
    }
    return noted;
}
function isUnmetered({ usage, stopReason }) {
    return stopReason !== "aborted" && usage.input + usage.output + usage.cacheRead + usage.cacheWrite === 0;
}
function retriesAreOn(pi) {
    const { retry } = pi.getSettings();
    return (retry?.enabled !== false && retry?.maxRetries !== 0) || Boolean(retry?.provider?.maxRetries);
}
