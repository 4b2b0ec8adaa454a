// Reads a failed request as a rate limit, with the wait that its provider has asked for.

import type { ProviderResponse } from "@earendil-works/pi-ai";

const MESSAGE_CHARS = 1000;
/** For an error that came with no status: inside a stream, or over a WebSocket. */
const LIMIT_WORDS = /\b429\b|rate.?limit|too many requests|usage.?limit|throttl|resource.?exhausted/i;
/** OpenAI's 429 for one request that is larger than a whole minute's tokens. No wait cures that. */
const TOO_LARGE = /request too large/i;
/** A spent balance, in words that pi takes for a passing fault. */
const NO_CREDIT = /insufficient.(balance|credit|funds)|recharge|credit balance|out of credits/i;
const BUSY_STATUSES = [503, 529];
const UNIT_MS: Record<string, number> = { ms: 1, mil: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const SPAN = /(\d+(?:\.\d+)?) ?(ms|mil|[smhd])[a-z]*[, ]*/giy;

/** `isTransient` is pi's own judgement. A limit that is not, and names no time, is a spent balance: it is no wait. */
export function rateLimitOf(
  response: ProviderResponse | undefined,
  error: string,
  isTransient: boolean,
  now = Date.now(),
): { waitMs: number | null; message: string } | undefined {
  const refusal = response && response.status >= 400 ? response : undefined;
  const asked = waitInHeaders(refusal?.headers ?? {}, now) ?? waitInText(error, now);
  const isBusy = refusal && BUSY_STATUSES.includes(refusal.status) && asked !== undefined;
  const isLimit = refusal ? refusal.status === 429 || isBusy : LIMIT_WORDS.test(error);
  if (!isLimit || TOO_LARGE.test(error) || (asked === undefined && (!isTransient || NO_CREDIT.test(error))))
    return undefined;
  const waitMs = asked === undefined ? null : Math.ceil(Math.min(Math.max(asked, 0), Number.MAX_SAFE_INTEGER));
  return { waitMs, message: error.slice(0, MESSAGE_CHARS) };
}

function waitInHeaders(headers: Record<string, string>, now: number): number | undefined {
  const number = (name: string): number => Number(headers[name] || Number.NaN);
  return [
    number("retry-after-ms"),
    number("retry-after") * 1000,
    Date.parse(headers["retry-after"] ?? "") - now,
    untilReset(number("anthropic-ratelimit-unified-reset"), now),
    untilReset(number("x-ratelimit-reset"), now),
  ].find(Number.isFinite);
}

function waitInText(error: string, now: number): number | undefined {
  const field = (name: string): number => Number(new RegExp(`${name}\\W{1,6}(\\d+)`, "i").exec(error)?.[1]);
  const phrase = /(?:(?:try again|retry|resets?) (?:in|after)|retryDelay)\W{1,6}(\d.{0,60})/i.exec(error)?.[1] ?? "";
  const spans = [...phrase.matchAll(SPAN)].map(
    ([, count, unit]) => Number(count) * (UNIT_MS[unit?.toLowerCase() ?? ""] ?? 0),
  );
  return [
    field("resets_in_seconds") * 1000,
    untilReset(field("resets_at"), now),
    spans.length > 0 ? spans.reduce((sum, ms) => sum + ms) : Number.NaN,
  ].find(Number.isFinite);
}

/** Providers give a reset as milliseconds since 1970, as seconds since then, or as seconds from now. */
function untilReset(reset: number, now: number): number {
  if (reset > 1e12) return reset - now;
  return reset > 1e9 ? reset * 1000 - now : reset * 1000;
}
