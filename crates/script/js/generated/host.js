const MAX_LINE_CHARS = 2000;
const MAX_LINES = 2000;
const MAX_WARNINGS = 20;
export const native = globalThis.$muster;
const { parse, stringify } = JSON;
const waiting = new Map();
const open = new Map();
const raced = new Set();
let isLosersTurn = false;
const unhandled = new Map();
const warned = new Set();
let turn = { requests: [], notes: [], warnings: [] };
let requests = 0;
let lines = 0;
export const world = { file: "", moment: { now: 0, tokensSpent: 0, tokenBudget: null } };
export function here() {
    return native.placeIn(new Error().stack ?? "") ?? world.file;
}
export function request(wants) {
    const id = requests++;
    const place = here();
    if (wants.call)
        open.set(id, place);
    if (isLosersTurn)
        raced.add(id);
    turn.requests.push({ id, place, wants: copy(wants) });
    return { id, reply: new Promise((resolve) => waiting.set(id, resolve)) };
}
export function answer(id, reply) {
    open.delete(id);
    isLosersTurn = raced.delete(id);
    waiting.get(id)?.(reply);
    waiting.delete(id);
}
export function log(...parts) {
    if (++lines > MAX_LINES)
        return;
    turn.notes.push({ log: parts.map(show).join(" ").slice(0, MAX_LINE_CHARS).toWellFormed() });
}
export function emit(value) {
    turn.notes.push({ emit: copy(value ?? null) });
}
export function warn(warning) {
    if (warned.size >= MAX_WARNINGS || warned.has(warning))
        return;
    warned.add(warning);
    turn.warnings.push(warning.toWellFormed());
}
export function endRace() {
    for (const id of open.keys())
        raced.add(id);
}
export function trackRejection(promise, reason, isHandled) {
    if (isHandled)
        unhandled.delete(promise);
    else
        unhandled.set(promise, reason);
}
export function fail(thrown) {
    turn.end ??= { failed: native.describe(thrown, world.file) };
}
export function finish(output) {
    const forgotten = [...open].filter(([id]) => !raced.has(id)).map(([, place]) => place);
    turn.end ??= { returned: { output, forgotten } };
}
export function takeTurn() {
    const isOver = turn.end ? "returned" in turn.end : waiting.size === 0;
    const [rejected] = unhandled.values();
    if (isOver && unhandled.size > 0)
        turn.end = { failed: native.describe(rejected, world.file) };
    const taken = turn;
    turn = { requests: [], notes: [], warnings: [] };
    return stringify(taken);
}
export function toJson(value) {
    return stringify(value, plain) ?? "null";
}
export function copy(value) {
    return parse(toJson(value));
}
function plain(_key, value) {
    if (typeof value === "string")
        return value.toWellFormed();
    if (value instanceof Promise)
        throw new TypeError("a promise stands where its value should; put `await` before it");
    if (value instanceof Map)
        return Object.fromEntries(value);
    if (value instanceof Set)
        return [...value];
    return value instanceof Error ? String(value) : value;
}
function show(part) {
    try {
        return typeof part === "object" && !(part instanceof Error) ? toJson(part) : String(part);
    }
    catch {
        return "[a value that is not JSON]";
    }
}
export function isObject(value) {
    return typeof value === "object" && value !== null && !Array.isArray(value);
}
export function unsupported(name, instead) {
    throw new TypeError(`muster does not have ${name}; ${instead}`);
}
