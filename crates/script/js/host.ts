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

type End = { returned: { output: string; hasRaced: boolean } } | { failed: string };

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
  // A copy, since the script may change its object before the turn ends.
  turn.requests.push({ id, place: here(), wants: copy(wants) });
  return { id, reply: new Promise((resolve) => waiting.set(id, resolve)) };
}

export function answer(id: number, reply: Reply): void {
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

export function end(how: End): void {
  turn.end ??= how;
}

export function takeTurn(): string {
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
