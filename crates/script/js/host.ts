/** The script's side of the exchange with its run. Core's `script.rs` has the other. */

export type Fields = Record<string, unknown>;

export interface Source {
  text: string;
  file: string;
}

export interface Moment {
  now: number;
  tokensSpent: number;
  tokenBudget: number | null;
}

export interface Reply {
  value?: unknown;
  loaded?: { source: Source };
  refused?: string;
}

type Compiled = (args: unknown, workflow: unknown, header: { meta?: unknown }) => () => Promise<unknown>;

/** What `interpreter.rs` supplies. */
interface Native {
  compile(text: string, file: string): Compiled;
  hasMeta(text: string): boolean;
  placeIn(stack: string): string | undefined;
  /** As `FILE:LINE: MESSAGE`. */
  describe(thrown: unknown, file: string): string;
}

type End = { returned: { output: string; forgotten: string[] } } | { failed: string };

interface Turn {
  requests: { id: number; place: string; wants: Fields }[];
  notes: ({ log: string } | { emit: unknown })[];
  warnings: string[];
  end?: End;
}

const MAX_LINE_CHARS = 2000;
/** More than the run keeps, so that it notices. */
const MAX_LINES = 2000;
const MAX_WARNINGS = 20;

export const native = (globalThis as unknown as { $muster: Native }).$muster;

// A script may replace these.
const { parse, stringify } = JSON;

const waiting = new Map<number, (reply: Reply) => void>();
/** The place of each open call. Those that a race has left behind are in `raced` too. */
const open = new Map<number, string>();
const raced = new Set<number>();
/** Whether this turn began with a loser's result, so that its calls are that loser's too. */
let isLosersTurn = false;
const unhandled = new Map<unknown, unknown>();
const warned = new Set<string>();
let turn: Turn = { requests: [], notes: [], warnings: [] };
let requests = 0;
let lines = 0;

/** What the script can read of the world. It stands still between two results. */
export const world = { file: "", moment: { now: 0, tokensSpent: 0, tokenBudget: null } as Moment };

/** The script's line that is running. */
export function here(): string {
  return native.placeIn(new Error().stack ?? "") ?? world.file;
}

export function request(wants: Fields): { id: number; reply: Promise<Reply> } {
  const id = requests++;
  const place = here();
  if (wants.call) open.set(id, place);
  if (isLosersTurn) raced.add(id);
  // A copy, since the script may change its object before the turn ends.
  turn.requests.push({ id, place, wants: copy(wants) });
  return { id, reply: new Promise((resolve) => waiting.set(id, resolve)) };
}

export function answer(id: number, reply: Reply): void {
  open.delete(id);
  isLosersTurn = raced.delete(id);
  waiting.get(id)?.(reply);
  waiting.delete(id);
}

export function log(...parts: unknown[]): void {
  if (++lines > MAX_LINES) return;
  turn.notes.push({ log: parts.map(show).join(" ").slice(0, MAX_LINE_CHARS).toWellFormed() });
}

export function emit(value: unknown): void {
  turn.notes.push({ emit: copy(value ?? null) });
}

export function warn(warning: string): void {
  if (warned.size >= MAX_WARNINGS || warned.has(warning)) return;
  warned.add(warning);
  turn.warnings.push(warning.toWellFormed());
}

/** A race is over, or `Promise.all` has rejected. The script may now leave the open calls behind. */
export function endRace(): void {
  for (const id of open.keys()) raced.add(id);
}

export function trackRejection(promise: unknown, reason: unknown, isHandled: boolean): void {
  if (isHandled) unhandled.delete(promise);
  else unhandled.set(promise, reason);
}

export function fail(thrown: unknown): void {
  turn.end ??= { failed: native.describe(thrown, world.file) };
}

export function finish(output: string): void {
  const forgotten = [...open].filter(([id]) => !raced.has(id)).map(([, place]) => place);
  turn.end ??= { returned: { output, forgotten } };
}

export function takeTurn(): string {
  // Until the script is over, or can go no further, it may still await a promise that has been rejected.
  const isOver = turn.end ? "returned" in turn.end : waiting.size === 0;
  const [rejected] = unhandled.values();
  if (isOver && unhandled.size > 0) turn.end = { failed: native.describe(rejected, world.file) };
  const taken = turn;
  turn = { requests: [], notes: [], warnings: [] };
  return stringify(taken);
}

export function toJson(value: unknown): string {
  return stringify(value, plain) ?? "null";
}

export function copy<T>(value: T): T {
  return parse(toJson(value));
}

/** JSON would give `{}` for these, and a text that was cut inside a character is no valid JSON. */
function plain(_key: string, value: unknown): unknown {
  if (typeof value === "string") return value.toWellFormed();
  if (value instanceof Promise) throw new TypeError("a promise stands where its value should; put `await` before it");
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  return value instanceof Error ? String(value) : value;
}

function show(part: unknown): string {
  try {
    return typeof part === "object" && !(part instanceof Error) ? toJson(part) : String(part);
  } catch {
    return "[a value that is not JSON]";
  }
}

export function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function unsupported(name: string, instead: string): never {
  throw new TypeError(`muster does not have ${name}; ${instead}`);
}
