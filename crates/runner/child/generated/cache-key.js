import { createHash } from "node:crypto";
import { ownReplies, promptTokens } from "./messages.js";
const FIELDS = ["prompt_cache_key", "promptCacheKey"];
const ENTRY = "muster-cache-key";
export function shareCacheKey(pi) {
    pi.on("before_provider_request", ({ payload }, ctx) => {
        const fields = payload;
        const field = FIELDS.find((name) => typeof fields?.[name] === "string");
        if (field === undefined)
            return undefined;
        const recorded = recordedKey(ctx);
        const key = hasOutgrownPrefix(ctx) ? ctx.sessionManager.getSessionId() : (recorded ?? firstKey(ctx));
        if (key !== recorded)
            pi.appendEntry(ENTRY, key);
        return { ...fields, [field]: key };
    });
}
function recordedKey(ctx) {
    const entry = ctx.sessionManager.getBranch().findLast((each) => each.type === "custom" && each.customType === ENTRY);
    return entry?.type === "custom" ? String(entry.data) : undefined;
}
function firstKey(ctx) {
    const header = ctx.sessionManager.getHeader();
    return header?.parentSessionId ?? createHash("sha256").update(ctx.getSystemPrompt()).digest("hex");
}
function hasOutgrownPrefix(ctx) {
    const [first = 0, ...later] = ownReplies(ctx).map(promptTokens);
    return later.some((tokens) => tokens > 2 * first);
}
