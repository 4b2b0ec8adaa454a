const MESSAGE_CHARS = 1000;
const LIMIT_WORDS = /\b429\b|rate.?limit|too many requests|usage.?limit|throttl|resource.?exhausted/i;
const TOO_LARGE = /request too large/i;
const NO_CREDIT = /insufficient.(balance|credit|funds)|recharge|credit balance|out of credits/i;
const BUSY_STATUSES = [503, 529];
const UNIT_MS = { ms: 1, mil: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const SPAN = /(\d+(?:\.\d+)?) ?(ms|mil|[smhd])[a-z]*[, ]*/giy;
export function rateLimitOf(response, error, isTransient, now = Date.now()) {
    const refusal = response && response.status >= 400 ? response : undefined;
    const asked = waitInHeaders(refusal?.headers ?? {}, now) ?? waitInText(error, now);
    const isBusy = refusal && BUSY_STATUSES.includes(refusal.status) && asked !== undefined;
    const isLimit = refusal ? refusal.status === 429 || isBusy : LIMIT_WORDS.test(error);
    if (!isLimit || TOO_LARGE.test(error) || (asked === undefined && (!isTransient || NO_CREDIT.test(error))))
        return undefined;
    const waitMs = asked === undefined ? null : Math.ceil(Math.min(Math.max(asked, 0), Number.MAX_SAFE_INTEGER));
    return { waitMs, message: error.slice(0, MESSAGE_CHARS) };
}
function waitInHeaders(headers, now) {
    const number = (name) => Number(headers[name] || Number.NaN);
    return [
        number("retry-after-ms"),
        number("retry-after") * 1000,
        Date.parse(headers["retry-after"] ?? "") - now,
        untilReset(number("anthropic-ratelimit-unified-reset"), now),
        untilReset(number("x-ratelimit-reset"), now),
    ].find(Number.isFinite);
}
function waitInText(error, now) {
    const field = (name) => Number(new RegExp(`${name}\\W{1,6}(\\d+)`, "i").exec(error)?.[1]);
    const phrase = /(?:(?:try again|retry|resets?) (?:in|after)|retryDelay)\W{1,6}(\d.{0,60})/i.exec(error)?.[1] ?? "";
    const spans = [...phrase.matchAll(SPAN)].map(([, count, unit]) => Number(count) * (UNIT_MS[unit?.toLowerCase() ?? ""] ?? 0));
    return [
        field("resets_in_seconds") * 1000,
        untilReset(field("resets_at"), now),
        spans.length > 0 ? spans.reduce((sum, ms) => sum + ms) : Number.NaN,
    ].find(Number.isFinite);
}
function untilReset(reset, now) {
    if (reset > 1e12)
        return reset - now;
    return reset > 1e9 ? reset * 1000 - now : reset * 1000;
}
