// The globals of a muster script, for editors. docs/scripts.md explains them.

// biome-ignore lint/suspicious/noExplicitAny: a script is JavaScript, and reads whatever it expects
type Untyped = any;

/** A step's fields, and the dialects' names for some of them. */
interface CallOptions {
  agent?: string;
  /** The same as `agent`. */
  agentType?: string;
  label?: string;
  phase?: string;
  model?: string;
  effort?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
  /** A JSON Schema for the result. */
  schema?: object;
  isolation?: "worktree";
  /** `from` is an ended call's label, `as` or step ID. */
  worktree?: boolean | { from?: string; baseRef?: string; setup?: string };
  disallowedTools?: string[];
  /** A command that must exit with 0. With `output: "json"`, what it prints is the call's value. */
  gate?: string | { command: string; output?: "json"; schema?: object; timeoutMs?: number };
  /** The label, `as` or step ID of an ended call, whose conversation this one carries on. */
  resume?: string;
  /** Its failure leaves the run complete. */
  allowFailure?: boolean;
  /** A shell command, in place of a child. The prompt is its stdin. */
  run?: string;
  /** A question for a person, in place of a child. Any answer but a yes stops the run. */
  approve?: string;
  timeoutMs?: number;
  [stepField: string]: unknown;
}

interface CommandResult {
  exitCode: number | null;
  stdout: string;
  stderr: string;
}

/** What the run was started with. */
declare const args: Untyped;

/** Runs one child. Gives its answer, its value if there is a `schema`, or `null` if it has failed. */
declare function agent(prompt: string, options: CallOptions & { run: string }): Promise<CommandResult | null>;
declare function agent<T = Untyped>(prompt: string, options: CallOptions & { schema: object }): Promise<T | null>;
declare function agent(prompt: string, options?: CallOptions): Promise<string | null>;

/** Waits for all. One that throws is `null`. */
declare function parallel<T>(tasks: (() => T | Promise<T>)[]): Promise<(T | null)[]>;

/** Takes each item through the stages by itself. One that throws is `null`. */
declare function pipeline<T>(
  items: T[],
  ...stages: ((previous: Untyped, item: T, index: number) => unknown)[]
): Promise<Untyped[]>;

/** Groups the calls that follow. */
declare function phase(title: string): void;
declare function log(...parts: unknown[]): void;
/** Adds a value to the run document's `emitted`. */
declare function emit(value: unknown): void;
/** Runs another script, under this run's limits. */
declare function workflow(script: string | { scriptPath: string }, args?: unknown): Promise<unknown>;

/** In tokens, as `usageBudget` counts them. */
declare const budget: { readonly total: number | null; spent(): number; remaining(): number };

interface RunParams extends CallOptions {
  task?: string;
}

interface RunResult {
  key: string;
  ok: boolean;
  state: "running" | "completed" | "failed" | "stopped" | "paused";
  /** The step's ID. */
  runId: string;
  agent: string;
  output: string;
  error?: string;
  stopped?: boolean;
  structuredOutput?: unknown;
  outputReference?: string;
  artifactPaths: string[];
}

interface LaneResult {
  key: string;
  state: "complete" | "blocked";
  failedStage?: string;
  stages: { key: string; state: string; ok?: boolean; runId?: string; verdict?: unknown; error?: string }[];
}

declare const runs: {
  /** Rejects if the child fails. */
  run(key: string, params: RunParams): Promise<RunResult>;
  /** A failure is an entry with `ok: false`. */
  all(items: (RunParams & { key: string })[]): Promise<RunResult[]>;
  /** Lanes run side by side, and each one's stages in turn. A stage may have `resume: "previous"`. */
  lanes(lanes: { key: string; stages: (RunParams & { key: string })[] }[]): Promise<LaneResult[]>;
  steer(
    key: string,
    text: string,
    options?: { mode?: "steer" | "follow_up" | "auto" },
  ): Promise<{ key: string; state: "queued" | "missed" | "failed"; error?: string }>;
  status(keyOrRunId: string): Promise<RunResult>;
  ref(result: RunResult): string;
  refs(results: RunResult[]): string;
};
