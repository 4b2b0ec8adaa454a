export const FORK_NOTICE = "muster-fork";
export function userMessage(text, timestamp) {
    return { role: "user", content: [{ type: "text", text }], timestamp };
}
export function messagesOnBranch(ctx) {
    return ctx.sessionManager.getBranch().flatMap((entry) => {
        if (entry.type === "message")
            return entry.message;
        return entry.type === "custom_message" ? { ...entry, role: "custom", timestamp: 0 } : [];
    });
}
export function isForkNotice(message) {
    return message.role === "custom" && message.customType === FORK_NOTICE;
}
export function isReply(message) {
    return message.role === "assistant" && message.stopReason !== "error" && message.stopReason !== "aborted";
}
export function ownReplies(ctx) {
    const messages = messagesOnBranch(ctx);
    return messages.slice(messages.findLastIndex(isForkNotice) + 1).filter(isReply);
}
export function promptTokens({ usage }) {
    return usage.input + usage.cacheRead + usage.cacheWrite;
}
