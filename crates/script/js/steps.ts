/** One call as a step of muster's, in either dialect. */

import { type Fields, isObject, request, unsupported } from "./host.ts";

/** Where a step stands. */
export interface Standing {
  step: string;
  agent: string;
  status: string;
  stopReason: string | null;
  error: string | null;
  progress: string | null;
}

export interface Outcome extends Standing {
  output: string;
  value?: unknown;
  /** What its last verify command has printed. */
  checkOutput: string | null;
  outputPath: string;
  savedPath: string | null;
  hasWorktree: boolean;
  patchPath: string | null;
}

export interface Started {
  request: number;
  outcome: Promise<Outcome>;
}

interface Ended {
  fields: Fields;
  outcome: Outcome;
}

interface Gate {
  command?: unknown;
  output?: unknown;
  schema?: unknown;
  timeoutMs?: unknown;
}

/** The dialects' names for our fields. */
const RENAMED: Record<string, string> = {
  agentType: "agent",
  disallowedTools: "excludeTools",
  effort: "thinking",
  maxRuntimeMs: "maxExecutionTimeMs",
  schema: "outputSchema",
  skill: "skills",
  timeoutMs: "maxExecutionTimeMs",
};

/** These belong to one task, so a call that carries on a conversation does not inherit them. */
const OF_ONE_TASK = [
  "acceptance",
  "allowFailure",
  "as",
  "completionGuard",
  "context",
  "output",
  "outputSchema",
  "reads",
];

/** The calls that have ended, by step ID, label and `as`. */
const ended = new Map<string, Ended>();
let currentPhase: string | undefined;

export function phase(title: unknown): void {
  currentPhase = String(title);
}

/** `options` are in either dialect, or are step fields. */
export function start(task: unknown, options: Fields): Started {
  const { label, phase = currentPhase, ...rest } = options;
  const caption = { label: text(label), phase: text(phase) };
  const { whole, ...call } = stepOrFault(task, rest);
  const sent = request({ call: { ...call, ...caption } });
  const outcome = sent.reply.then(({ value }) => {
    const result = { fields: whole, outcome: value as Outcome };
    for (const name of [caption.label, text(whole.as), result.outcome.step]) if (name) ended.set(name, result);
    const { gate } = options;
    return isObject(gate) && gate.output === "json" ? withGatesValue(result, gate, caption) : result.outcome;
  });
  return { request: sent.id, outcome };
}

/** A call that makes no sense fails like any other. If it threw, `parallel` would hide that from the run's verdict. */
function stepOrFault(task: unknown, options: Fields): Fields & { whole: Fields } {
  try {
    return step(task, options);
  } catch (thrown) {
    const { agent = options.agentType, allowFailure, approve } = options;
    const fault = thrown instanceof Error ? thrown.message : String(thrown);
    return { task: text(task) ?? "", fields: { agent, allowFailure, approve }, fault, whole: {} };
  }
}

function step(task: unknown, { resume, gate, ...options }: Fields): Fields & { whole: Fields } {
  const own = withGate(translated(options), gate);
  if (typeof task !== "string" || (task.trim() === "" && own.run === undefined && own.approve === undefined)) {
    throw new TypeError("a call needs its task, as text that is not blank");
  }
  const earlier = resume === undefined || resume === null ? undefined : find(resume, "resume");
  const whole = earlier ? { ...inherited(earlier), ...own } : own;
  // A gate fails its child after the child's last turn, so it has not heard why.
  const rejection = earlier?.outcome.stopReason === "acceptance_rejected" ? `${earlier.outcome.error}\n\n` : "";
  return { task: text(own.approve) ?? rejection + task, ...linked(whole), continues: earlier?.outcome.step, whole };
}

function text(value: unknown): string | undefined {
  return value === undefined || value === null ? undefined : String(value);
}

function find(name: unknown, option: string): Ended {
  const found = ended.get(String(isObject(name) ? (name.runId ?? name.key) : name));
  if (!found) throw new TypeError(`${option}: no call of this script that has ended is named ${JSON.stringify(name)}`);
  return found;
}

/** `sharedHeadLength` marks a prefix for the cache, which muster finds by itself. */
function translated({ isolation, baseRef, bashCommandClamp, sharedHeadLength: _, ...options }: Fields): Fields {
  if (bashCommandClamp) unsupported("`bashCommandClamp`", "write `permissions: {bash: 'ask'}`, or deny `bash`");
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const fields = Object.fromEntries(
    given.map(([name, value]) => [Object.hasOwn(RENAMED, name) ? RENAMED[name] : name, value]),
  );
  if (isolation === "worktree") fields.worktree ??= true;
  else if (isolation && isolation !== "none") throw new TypeError('`isolation` can only be "worktree"');
  if (baseRef) fields.worktree = { ...(isObject(fields.worktree) ? fields.worktree : {}), baseRef };
  return fields;
}

/** A gate fails its child at once, with no repair. */
function withGate(fields: Fields, gate: unknown): Fields {
  if (gate === undefined || gate === null) return fields;
  if (fields.acceptance) throw new TypeError("`gate` cannot stand beside `acceptance`; put it in `acceptance.verify`");
  const { command, timeoutMs }: Gate = isObject(gate) ? gate : { command: gate };
  if (typeof command !== "string") throw new TypeError("a `gate` is a command, or `{command}`");
  return { ...fields, acceptance: { verify: [{ command, timeoutMs }], maxFinalizationTurns: 0 } };
}

/** What the gate has printed is held to its schema by a step of its own. */
async function withGatesValue({ fields, outcome }: Ended, gate: Gate, caption: Fields): Promise<Outcome> {
  if (outcome.status !== "complete") return outcome;
  const { status, stopReason, error, value } = await start(outcome.checkOutput ?? "", {
    run: "cat",
    label: `${caption.label ?? outcome.step} gate`,
    phase: caption.phase,
    outputSchema: gate.schema ?? { type: ["object", "array", "number", "boolean", "null"] },
    allowFailure: fields.allowFailure,
    worktree: false,
  }).outcome;
  return { ...outcome, status, stopReason, error, value };
}

function inherited({ fields, outcome }: Ended): Fields {
  const kept = Object.entries(fields).filter(([name]) => !OF_ONE_TASK.includes(name));
  return { ...Object.fromEntries(kept), worktree: outcome.hasWorktree && { from: outcome.step } };
}

/** Admission sees one call alone, so the step that a worktree starts from goes beside the fields. */
function linked(fields: Fields): { fields: Fields; from?: string } {
  if (!isObject(fields.worktree) || fields.worktree.from === undefined) return { fields };
  const { from, ...rest } = fields.worktree;
  const worktree = Object.keys(rest).length > 0 ? rest : true;
  return { fields: { ...fields, worktree }, from: find(from, "worktree.from").outcome.step };
}
