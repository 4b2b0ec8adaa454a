// OpenAI and Mistral look for a cached prompt under a key, for which pi gives the session's ID. So no child would find
// what a sibling or its parent has cached.

import { createHash } from "node:crypto";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { ownReplies, promptTokens } from "./messages.ts";

const FIELDS = ["prompt_cache_key", "promptCacheKey"];
/** The type of the entry that records a child's key, for its forks and for when it is resumed. */
const ENTRY = "muster-cache-key";

export function shareCacheKey(pi: ExtensionAPI): void {
  pi.on("before_provider_request", ({ payload }, ctx) => {
    const fields = payload as Record<string, unknown> | undefined;
    const field = FIELDS.find((name) => typeof fields?.[name] === "string");
    if (field === undefined) return undefined;
    const recorded = recordedKey(ctx);
    const key = hasOutgrownPrefix(ctx) ? ctx.sessionManager.getSessionId() : (recorded ?? firstKey(ctx));
    if (key !== recorded) pi.appendEntry(ENTRY, key);
    return { ...fields, [field]: key };
  });
}

function recordedKey(ctx: ExtensionContext): string | undefined {
  const entry = ctx.sessionManager.getBranch().findLast((each) => each.type === "custom" && each.customType === ENTRY);
  return entry?.type === "custom" ? String(entry.data) : undefined;
}

function firstKey(ctx: ExtensionContext): string {
  const header = ctx.sessionManager.getHeader() as { parentSessionId?: string } | null;
  return header?.parentSessionId ?? createHash("sha256").update(ctx.getSystemPrompt()).digest("hex");
}

/**
 * A busy key overflows to machines that lack the conversation. Once most of a child's prompt is its own, a key of its own
 * is worth the one miss that the change costs.
 */
function hasOutgrownPrefix(ctx: ExtensionContext): boolean {
  const [first = 0, ...later] = ownReplies(ctx).map(promptTokens);
  return later.some((tokens) => tokens > 2 * first);
}
