// Generated from the Rust types by `cargo xtask codegen`. Do not edit.

/**
 * How hard a model thinks.
 */
export type Thinking = "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
/**
 * Where a sandbox lets a step write, besides a temporary folder.
 */
export type SandboxMode = "read-only" | "workspace";
/**
 * Whose file an agent or a setting is in.
 */
export type Origin = "project" | "user" | "builtin";
/**
 * What to run: one child, children side by side, a chain, or a script.
 */
export type Plan = Plan1 & {
  /**
   * The plan's name, for lists.
   */
  name?: string | null;
  /**
   * What the plan is for.
   */
  description?: string | null;
  /**
   * The values of `{args.NAME}`, which a caller can replace. One that is null must be given. A script takes any JSON.
   */
  args?: unknown;
  /**
   * The folder to work in. Default: the caller's.
   */
  cwd?: string | null;
  /**
   * The run fails when this much time has passed.
   */
  timeoutMs?: number | null;
  /**
   * This long before `timeoutMs`, children are told to hand their work off.
   */
  checkpointBeforeDeadlineMs?: number | null;
  /**
   * What the run may spend, with every reviewer and nested run.
   */
  usageBudget?: UsageBudget | null;
  /**
   * How deep delegation may go. The run's own children are at depth 1. Default 2.
   */
  maxDepth?: number | null;
  /**
   * When a child asks for attention.
   */
  control?: Attention | null;
  /**
   * How many children the run may start in all. Default 64, or 1,000 for a script.
   */
  maxChildren?: number | null;
  /**
   * The folder for relative `output` paths.
   */
  outputBaseDir?: string | null;
  /**
   * Where the document cuts an answer. The file at `outputPath` is always whole.
   */
  maxOutput?: MaxOutput | null;
  /**
   * A complete run, whose output and named outputs this plan starts from.
   */
  fromRun?: string | null;
  /**
   * Keeps tasks out of each step's `input.md`.
   */
  redactTasks?: boolean | null;
};
export type Plan1 =
  | {
      /**
       * Only a complete or skipped node lets the next one start.
       */
      chain: Node[];
      /**
       * The value of `{task}`.
       */
      task?: string | null;
      /**
       * One git worktree for all of its steps, and one patch.
       */
      worktree?:
        | (
            | boolean
            | {
                /**
                 * A command that prepares it. What that makes is not part of the patch.
                 */
                setup?: Command | null;
                /**
                 * It starts from the result of the step with this `as`, and its patch holds that too.
                 */
                from?: string | null;
                /**
                 * It starts from this branch, tag or commit.
                 */
                baseRef?: string | null;
              }
          )
        | null;
      /**
       * What each step that can edit files must pass, unless it has its own. If none can, the last node must.
       */
      acceptance?: Acceptance | null;
    }
  | {
      /**
       * The children.
       */
      tasks: Member[];
      /**
       * How many run at once. Default 8.
       */
      concurrency?: number | null;
      /**
       * After one does not complete, those not yet started are skipped.
       */
      failFast?: boolean | null;
      /**
       * Gives each a git worktree, unless it says otherwise itself.
       */
      worktree?:
        | (
            | boolean
            | {
                /**
                 * A command that prepares it. What that makes is not part of the patch.
                 */
                setup?: Command | null;
                /**
                 * It starts from the result of the step with this `as`, and its patch holds that too.
                 */
                from?: string | null;
                /**
                 * It starts from this branch, tag or commit.
                 */
                baseRef?: string | null;
              }
          )
        | null;
      /**
       * They compete, and only one's answer and patch go on.
       */
      pick?: Pick | null;
      /**
       * With `pick`: names the answer of the one that is picked.
       */
      as?: string | null;
      /**
       * The value of `{task}`, if one of them uses that.
       */
      task?: string | null;
      /**
       * The run is complete if one of them is.
       */
      allowFailure?: boolean | null;
    }
  | Script
  | Step;
/**
 * One link of a chain.
 */
export type Node = Node1 & {
  /**
   * The node is skipped unless this holds.
   */
  when?: Condition | null;
  /**
   * Its failure is a warning, and the chain goes on. A group still needs one complete member.
   */
  allowFailure?: boolean | null;
  /**
   * It runs after a failure too, but not after a stop or past the budget.
   */
  always?: boolean | null;
};
export type Node1 =
  | FanOut
  | {
      /**
       * The children.
       */
      parallel: Member[];
      /**
       * How many run at once. Default 8.
       */
      concurrency?: number | null;
      /**
       * After one does not complete, those not yet started are skipped.
       */
      failFast?: boolean | null;
      /**
       * Gives each a git worktree, unless it says otherwise itself.
       */
      worktree?:
        | (
            | boolean
            | {
                /**
                 * A command that prepares it. What that makes is not part of the patch.
                 */
                setup?: Command | null;
                /**
                 * It starts from the result of the step with this `as`, and its patch holds that too.
                 */
                from?: string | null;
                /**
                 * It starts from this branch, tag or commit.
                 */
                baseRef?: string | null;
              }
          )
        | null;
      /**
       * They compete, and only one's answer and patch go on.
       */
      pick?: Pick | null;
      /**
       * With `pick`: names the answer of the one that is picked.
       */
      as?: string | null;
      /**
       * A short name. It may hold placeholders.
       */
      label?: string | null;
      /**
       * The stage of the workflow that this belongs to.
       */
      phase?: string | null;
    }
  | Repeat
  | Step;
/**
 * What an empty fan-out means.
 */
export type OnEmpty = "skip" | "fail";
/**
 * Where a child's conversation starts.
 */
export type Context = "fresh" | "fork";
/**
 * What happens when a child calls a tool.
 */
export type Permission = "allow" | "ask" | "deny";
/**
 * What later steps get of an answer that went to a file.
 */
export type OutputMode = "inline" | "file-only";
/**
 * A shell command. A string is short for `{command}`.
 */
export type Command =
  | string
  | {
      /**
       * Its name in results.
       */
      id?: string | null;
      /**
       * The command. It is run by `sh -c` exactly as written: no placeholder is filled in.
       */
      command: string;
      /**
       * Its time limit. Default 2 minutes.
       */
      timeoutMs?: number | null;
      /**
       * Its folder, from the child's.
       */
      cwd?: string | null;
      /**
       * Variables to add to its environment.
       */
      env?: {
        [k: string]: string;
      };
      /**
       * Whether the work is accepted even if it fails.
       */
      allowFailure?: boolean;
    };
/**
 * Something that the child must report on. A string is short for `{must}`.
 */
export type Criterion =
  | string
  | {
      /**
       * Its name in the report. Default `criterion-N`.
       */
      id?: string;
      /**
       * What must be true.
       */
      must: string;
      /**
       * What the report must hold to back it.
       */
      evidence?: Evidence[];
      /**
       * Whether it can reject.
       */
      severity?: Severity & string;
    };
/**
 * A part of a child's report.
 */
export type Evidence =
  | "changed-files"
  | "tests-added"
  | "commands-run"
  | "validation-output"
  | "diff-summary"
  | "manual-notes"
  | "residual-risks"
  | "review-findings"
  | "no-staged-files";
/**
 * Whether a criterion can reject.
 */
export type Severity = "required" | "recommended";
/**
 * How far work has been checked, from least to most.
 */
export type Level = "none" | "attested" | "checked" | "verified" | "reviewed";
/**
 * Where a child runs.
 */
export type Host = "pooled" | "process";
/**
 * The kind of program that a child is.
 */
export type Backend = "pi" | "codex" | "claude" | "cursor" | "command" | "job";
/**
 * Text for `sh -c`, or a program and its arguments. No placeholder is filled in.
 */
export type CommandLine = string | string[];
/**
 * How one member of a group is chosen.
 */
export type Pick = "first" | Judge;
/**
 * The shape of the plan that a run came from.
 */
export type Mode = "single" | "parallel" | "chain" | "script";
/**
 * Names a node of the plan within a run. A node that is one step shares that step's ID.
 */
export type NodeId = string;
/**
 * What a node of the graph is.
 */
export type GraphNodeKind = "step" | "parallel-group" | "dynamic-parallel-group" | "agent" | "repeat" | "script";
/**
 * Names a run, and its folder.
 */
export type RunId = string;
/**
 * Where a step or a run stands.
 */
export type Status =
  "pending" | "running" | "complete" | "partial" | "failed" | "paused" | "stopped" | "skipped" | "lost";
/**
 * Why a step or a run ended other than by simply answering.
 */
export type StopReason =
  | "max_turns"
  | "max_tokens"
  | "max_cost"
  | "usage_budget"
  | "output_limit"
  | "schema_mismatch"
  | "timeout"
  | "tool_timeout"
  | "stalled"
  | "provider_error"
  | "context_overflow"
  | "empty_output"
  | "spawn_error"
  | "crashed"
  | "acceptance_rejected"
  | "no_changes"
  | "max_rounds"
  | "max_items"
  | "invalid_items"
  | "max_children"
  | "storage_error"
  | "internal_error"
  | "rate_limited"
  | "command_failed"
  | "declined"
  | "failed_children"
  | "script_error";
/**
 * Names one child within a run. It never changes and is never reused.
 */
export type StepId = string;
/**
 * Milliseconds since the Unix epoch.
 */
export type Timestamp = number;
/**
 * A run's folder.
 */
export type RunDir = string;
/**
 * What a child was doing when time ran out.
 */
export type TimeoutPhase = "queued" | "starting" | "running";
/**
 * The highest check that work has passed.
 */
export type AcceptanceStatus = "attested" | "checked" | "verified" | "reviewed" | "rejected";
/**
 * How a verify command went.
 */
export type VerifyStatus = "passed" | "failed" | "timed-out" | "allowed-failure" | "not-started";
/**
 * A reviewer's judgement.
 */
export type ReviewVerdict = "no-blockers" | "blockers";
/**
 * When a steer reaches its child.
 */
export type SteerMode = "steer" | "follow_up";
/**
 * Whether a steer has reached its child.
 */
export type SteerState = "queued" | "delivered" | "failed";
/**
 * Why a running child may be worth a look.
 */
export type Activity = "active_long_running" | "needs_attention";
/**
 * Why a child's request to its model is held back.
 */
export type WaitReason = "rate_limit" | "cache" | "budget";
/**
 * One step's patch.
 */
export type PatchReport = {
  /**
   * The step.
   */
  id: StepId;
  /**
   * The file that holds the whole patch.
   */
  patchPath: string;
} & PatchReport1;
export type PatchReport1 =
  | {
      outcome: "shown";
      patch: string;
      truncated: boolean;
    }
  | {
      outcome: "applied";
      files: string[];
    }
  | {
      outcome: "already_applied";
    }
  | {
      outcome: "empty";
    }
  | {
      outcome: "discarded";
    }
  | {
      outcome: "measured";
      stat: string;
    }
  | {
      outcome: "conflicted";
      files: string[];
    }
  | {
      outcome: "committed";
      branch?: string | null;
      commits: Commit[];
    };
/**
 * Which steps' patches `apply` takes.
 */
export type Only = "complete";
/**
 * The colour of a row.
 */
export type Tone = "quiet" | "busy" | "good" | "warning" | "bad";
/**
 * What a person can do with a row.
 */
export type Action = "reply" | "steer" | "pause" | "stop" | "resume" | "follow_up" | "diff" | "apply";
/**
 * What an entry of a transcript is.
 */
export type EntryKind =
  | "task"
  | "prompt"
  | "reply"
  | "tool"
  | "output"
  | "check"
  | "review"
  | "steer"
  | "question"
  | "answer"
  | "retry"
  | "wait"
  | "error"
  | "resumed"
  | "end"
  | "note";
/**
 * How a call, a check or a step went.
 */
export type Mark = "running" | "ok" | "failed" | "interrupted";
/**
 * How a check went.
 */
export type Health = "ok" | "warning" | "failed";
/**
 * What the caller does before it answers the model.
 */
export type Next = "answer" | "report" | "wait" | "foreground" | "background" | "rejoin";
/**
 * What has happened.
 */
export type NewsKind = "ended" | "question" | "attention" | "approval";
/**
 * What a call waits for.
 */
export type Wait = "none" | "foreground" | "background";
/**
 * When a report starts by naming its run.
 */
export type Heading = "always" | "if_needed";

export interface Protocol {
  methods: {
    /**
     * Gives the context that later plans inherit. It may be repeated.
     */
    initialize: {
      params: {
        /**
         * The folder that a plan's relative paths start from.
         */
        cwd?: string | null;
        /**
         * The parent's model, as `provider/id`.
         */
        model?: string | null;
        /**
         * The parent's thinking level.
         */
        thinking?: Thinking | null;
        /**
         * The parent's session, for `context: "fork"`.
         */
        sessionFile?: string | null;
        /**
         * Whether the user trusts the project at `cwd`. Left out, pi's saved decision holds.
         */
        projectTrusted?: boolean | null;
        ceiling?: Ceiling;
        /**
         * Extensions that every child loads, whatever its own list says.
         */
        requiredExtensions?: string[];
        /**
         * What the parent was given with `-e`, as absolute paths and package sources. Its pi children load these too.
         */
        extensions?: string[];
        /**
         * `off` for a parent with `--no-extensions`.
         */
        ambientExtensions?: "on" | "off";
        /**
         * `off` for a parent with `--no-mcp`.
         */
        mcp?: "on" | "off";
        /**
         * Nobody is likely to see a child's question, so it waits only briefly for a reply. An approval pauses an attached
         * run.
         */
        unattended?: boolean;
        /**
         * The command that starts the caller's pi. `MUSTER_PI` outranks it.
         */
        piCommand?: string[] | null;
        /**
         * What the caller has in its memory alone. Its pi children get it, and nothing stores it.
         */
        providers?: Providers | null;
      };
      result: Initialized;
    };
    /**
     * Starts the pool, for a plan that is about to come.
     */
    "host.warm": {
      params: {
        /**
         * Default: the `cwd` of `initialize`, else the server's.
         */
        cwd?: string | null;
      };
      result: Nothing;
    };
    /**
     * Lists the agents in reach of a folder.
     */
    "agent.list": {
      params: {
        /**
         * Default: the `cwd` of `initialize`, else the server's.
         */
        cwd?: string | null;
      };
      result: AgentList;
    };
    /**
     * Shows what a plan would run.
     */
    "plan.check": {
      params: {
        /**
         * A plan, or the name of a saved one.
         */
        plan: Plan | string;
      };
      result: Outline;
    };
    /**
     * Starts a plan, and returns at once.
     */
    "run.start": {
      params: {
        /**
         * A plan, or the name of a saved one.
         */
        plan: Plan | string;
        /**
         * Gives the run a supervisor of its own, so that it outlives this server.
         */
        detach?: boolean;
      };
      result: Document;
    };
    /**
     * Returns the run document.
     */
    "run.get": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
      };
      result: Document;
    };
    /**
     * Returns the run document once the run has ended.
     */
    "run.wait": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
      };
      result: Document;
    };
    /**
     * Stops a step, or a whole run, which it then waits for.
     */
    "run.stop": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * One step's ID, or a label that only it has.
         */
        step?: string | null;
      };
      result: Document;
    };
    /**
     * Pauses a step, or a whole run, which it then waits for.
     */
    "run.pause": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * One step's ID, or a label that only it has.
         */
        step?: string | null;
      };
      result: Document;
    };
    /**
     * Queues a message for a step, or for all that are running.
     */
    "run.steer": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * The message.
         */
        text: string;
        /**
         * One step's ID, or a label that only it has.
         */
        step?: string | null;
        /**
         * When a steer reaches its child.
         */
        mode?: "steer" | "follow_up";
      };
      result: Document;
    };
    /**
     * Answers a child's question.
     */
    "run.reply": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * The message.
         */
        text: string;
        /**
         * One step's ID, or a label that only it has.
         */
        step?: string | null;
      };
      result: Document;
    };
    /**
     * Adds nodes to a running chain.
     */
    "run.append": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * A plan, one node, or a list of nodes.
         */
        plan: unknown;
      };
      result: Document;
    };
    /**
     * Continues a run under the same ID, and returns at once.
     */
    "run.resume": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * One step's ID, or a label that only it has.
         */
        step?: string | null;
        /**
         * A message for the interrupted children, or a follow-up for a finished one.
         */
        message?: string | null;
        /**
         * Replaces the run's budget. What is spent already counts.
         */
        usageBudget?: UsageBudget | null;
        /**
         * Replaces the run's script. Every call whose content is unchanged is reused.
         */
        script?: string | null;
        /**
         * The file to read that from. Beside `script`, only its name in errors.
         */
        scriptPath?: string | null;
        /**
         * Replaces the `maxItems` of the fan-out that had too many.
         */
        maxItems?: number | null;
        /**
         * Replaces the run's `maxChildren`.
         */
        maxChildren?: number | null;
        /**
         * As for `run.start`.
         */
        detach?: boolean;
      };
      result: Document;
    };
    /**
     * Returns the patches of a run's worktrees.
     */
    "worktree.diff": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * One step's ID.
         */
        step?: string | null;
        /**
         * Gives only each patch's size, file by file.
         */
        stat?: boolean | null;
      };
      result: Patches;
    };
    /**
     * Applies them to the checkout.
     */
    "worktree.apply": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * One step's ID, or a label that only it has.
         */
        step?: string | null;
        /**
         * Leaves out every step that is not complete.
         */
        only?: Only | null;
        /**
         * Makes a new branch, and leaves the checkout alone. `{step}` in the name gives each step its own.
         */
        branch?: string | null;
        /**
         * Commits the changes too.
         */
        commit?: boolean | null;
        /**
         * Writes conflict markers where they conflict.
         */
        "3way"?: boolean | null;
      };
      result: Patches;
    };
    /**
     * Deletes them.
     */
    "worktree.discard": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * One step's ID, or a label that only it has.
         */
        step?: string | null;
      };
      result: Patches;
    };
    /**
     * Lists the stored runs, the newest first.
     */
    "run.list": {
      params: {};
      result: RunList;
    };
    /**
     * Returns runs and their steps as an inspector shows them.
     */
    "run.rows": {
      params: {
        /**
         * Those that work in this folder, or below it.
         */
        cwd?: string | null;
        /**
         * And these.
         */
        runIds?: string[] | null;
        /**
         * A run whose steps are wanted even if it has ended.
         */
        unfold?: string | null;
      };
      result: Overview;
    };
    /**
     * Returns a part of a step's transcript, as typed entries.
     */
    "run.transcript": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * One step's ID, or a label that only it has. Without it, `current` describes the run as a whole.
         */
        step?: string | null;
        /**
         * Entries up to this `seq` are left out.
         */
        after?: number | null;
        /**
         * So are all but this many of the last.
         */
        last?: number | null;
      };
      result: Transcript;
    };
    /**
     * Checks the machine, as `muster doctor` does.
     */
    "host.doctor": {
      params: {};
      result: Diagnosis;
    };
    /**
     * Lists the agents for a model, in a bounded text.
     */
    "tool.menu": {
      params: {};
      result: Menu;
    };
    /**
     * Carries out a model's call of the `subagent` tool.
     */
    "tool.call": {
      params: {
        /**
         * As the model wrote them.
         */
        arguments: unknown;
        own?: OwnRuns;
      };
      result: Called;
    };
    /**
     * Puts a run into words for a model.
     */
    "tool.report": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * Answers only once the run has ended.
         */
        wait?: boolean;
        /**
         * When a report starts by naming its run.
         */
        heading?: "always" | "if_needed";
      };
      result: Report;
    };
    /**
     * Takes up stored accounts, and follows the open ones.
     */
    "conversation.restore": {
      params: {
        /**
         * The latest revision of each stored account, the oldest run first.
         */
        accounts: Account[];
        /**
         * With this, two processes that have the conversation open are not both told and billed.
         */
        client?: Client | null;
      };
      result: Nothing;
    };
    /**
     * Carries out a call of the `subagent` tool, up to any waiting.
     */
    "conversation.begin": {
      params: {
        /**
         * As the model wrote them.
         */
        arguments: unknown;
        /**
         * `on_request` for a parent that cannot be woken.
         */
        updates?: "pushed" | "on_request";
      };
      result: Begun;
    };
    /**
     * Waits as a call asked, and returns the model's answer.
     */
    "conversation.finish": {
      params: {
        /**
         * A number that the client uses once, by which it can abort this call.
         */
        callId: number;
        pending: Pending1;
      };
      result: Delivery;
    };
    /**
     * Says that the user has interrupted a call.
     */
    "conversation.abort": {
      params: {
        /**
         * As in `conversation.finish`.
         */
        callId: number;
      };
      result: Nothing;
    };
    /**
     * Sends the runs that calls wait for to the background, and has those calls return.
     */
    "conversation.background": {
      params: {};
      result: Delivery;
    };
    /**
     * Returns a message to wake the parent with. It then counts as told.
     */
    "conversation.takeNews": {
      params: {};
      result: TakenNews;
    };
    /**
     * Stops the foreground runs, and bills all that is spent.
     */
    "conversation.close": {
      params: {};
      result: Delivery;
    };
    /**
     * Returns this document.
     */
    "rpc.discover": {
      params: {};
      result: unknown;
    };
    /**
     * Sends a run's events as `run.event` notifications, each a RunEvent: history first, with no gaps.
     */
    "run.subscribe": {
      params: {
        /**
         * A run's ID, or a unique prefix of it.
         */
        runId: string;
        /**
         * Events up to this `seq` are left out.
         */
        afterSeq?: number | null;
      };
      result: number;
    };
    /**
     * Ends a subscription.
     */
    "run.unsubscribe": {
      params: {
        /**
         * What `run.subscribe` returned.
         */
        subscription: unknown;
      };
      result: boolean;
    };
    /**
     * Sends `conversation.change` notifications, each a Change.
     */
    "conversation.subscribe": {
      params: {};
      result: number;
    };
    /**
     * Ends a subscription.
     */
    "conversation.unsubscribe": {
      params: {
        /**
         * What `run.subscribe` returned.
         */
        subscription: unknown;
      };
      result: boolean;
    };
  };
  change: Change;
}
/**
 * The most that any child may have.
 */
export interface Ceiling {
  /**
   * Children get no other tools.
   */
  allowedTools?: string[] | null;
  /**
   * Children get none of these tools.
   */
  deniedTools?: string[];
  /**
   * No other agent may run.
   */
  allowedAgents?: string[] | null;
  /**
   * Children load no extensions.
   */
  denyExtensions?: boolean;
  /**
   * Children think no harder.
   */
  maxThinking?: Thinking | null;
  /**
   * Every step runs in this sandbox, or in a narrower one.
   */
  sandbox?: (SandboxMode | Sandbox | boolean) | null;
}
/**
 * What the operating system lets a step's commands and file tools do. They can always read.
 */
export interface Sandbox {
  /**
   * Whether they can write in the step's folder.
   */
  mode: SandboxMode;
  /**
   * Further files and folders that they can write.
   */
  write?: string[];
  /**
   * Whether they can open connections.
   */
  network?: boolean;
}
/**
 * By provider ID.
 */
export interface Providers {
  [k: string]: Provider;
}
/**
 * What pi's files do not say of one provider.
 */
export interface Provider {
  /**
   * Outranks any stored key.
   */
  apiKey?: string | null;
  /**
   * As pi's `registerProvider` takes it, without functions.
   */
  config?: {
    [k: string]: unknown;
  } | null;
  /**
   * Whether it was registered with functions, which only an extension can give a child.
   */
  hasCode?: boolean;
}
/**
 * What the server speaks.
 */
export interface Initialized {
  /**
   * The version of this protocol.
   */
  protocolVersion: number;
  /**
   * The version of the run document and the journal.
   */
  formatVersion: number;
  /**
   * muster's version.
   */
  version: string;
}
export interface Nothing {}
/**
 * The agents in reach of a folder.
 */
export interface AgentList {
  /**
   * Those that can run, by name.
   */
  agents: AgentSummary[];
  /**
   * The saved plans, by name.
   */
  plans: PlanSummary[];
  /**
   * Files that could not be read, unknown tools, and settings that have no effect.
   */
  warnings: string[];
}
/**
 * One agent, with the settings' overrides applied.
 */
export interface AgentSummary {
  /**
   * What a step calls it.
   */
  name: string;
  /**
   * Its other names.
   */
  aliases: string[];
  /**
   * What it is for.
   */
  description: string;
  /**
   * Whose it is.
   */
  source: Origin;
  /**
   * Its file.
   */
  path: string;
  /**
   * Its model, as written; null is the parent's.
   */
  model?: string | null;
  /**
   * Its thinking level; null is the parent's.
   */
  thinking?: Thinking | null;
  /**
   * Its only tools; null is pi's default set.
   */
  tools?: string[] | null;
  /**
   * The tools that it never gets.
   */
  excludeTools: string[];
  /**
   * What its file says that has no effect.
   */
  ignored: string[];
}
/**
 * One saved plan.
 */
export interface PlanSummary {
  /**
   * What `workflow` calls it.
   */
  name: string;
  /**
   * What it is for.
   */
  description: string;
  /**
   * Its arguments and their defaults. One that is null must be given.
   */
  args: {
    [k: string]: unknown;
  };
  /**
   * Whether it uses `{task}`.
   */
  takesTask: boolean;
  /**
   * Whether it is a script, which takes any `args`.
   */
  isScript: boolean;
}
/**
 * One child for each item of an earlier structured output.
 */
export interface FanOut {
  /**
   * Where the items come from.
   */
  expand: Expand;
  /**
   * The step that each item gets.
   */
  parallel: Member;
  /**
   * Names the list of results.
   */
  collect?: Collect | null;
  /**
   * What the children's work must pass together, once all are complete.
   */
  acceptance?: Acceptance | null;
  /**
   * How many run at once. Default 8.
   */
  concurrency?: number | null;
  /**
   * After one does not complete, those not yet started are skipped.
   */
  failFast?: boolean | null;
  /**
   * Gives each a git worktree, unless it says otherwise itself.
   */
  worktree?:
    | (
        | boolean
        | {
            /**
             * A command that prepares it. What that makes is not part of the patch.
             */
            setup?: Command | null;
            /**
             * It starts from the result of the step with this `as`, and its patch holds that too.
             */
            from?: string | null;
            /**
             * It starts from this branch, tag or commit.
             */
            baseRef?: string | null;
          }
      )
    | null;
  /**
   * They compete, and only one's answer and patch go on.
   */
  pick?: Pick | null;
  /**
   * With `pick`: names the answer of the one that is picked.
   */
  as?: string | null;
  /**
   * A short name. It may hold placeholders.
   */
  label?: string | null;
  /**
   * The stage of the workflow that this belongs to.
   */
  phase?: string | null;
}
/**
 * Where a fan-out's items come from.
 */
export interface Expand {
  /**
   * Where the list is, unless `items` is given.
   */
  from?: Source;
  /**
   * The list itself.
   */
  items?: unknown[] | null;
  /**
   * The item's name in templates. `{item}` always works.
   */
  item?: string | null;
  /**
   * A JSON Pointer to each item's unique key. Default: its index.
   */
  key?: string | null;
  /**
   * With more items than this the fan-out fails, and starts none. A list that is known beforehand needs no limit.
   */
  maxItems?: number;
  /**
   * What an empty list means.
   */
  onEmpty?: OnEmpty & string;
}
/**
 * A place in a named output, or in an argument.
 */
export interface Source {
  /**
   * The output's name, unless `arg` is given.
   */
  output?: string;
  /**
   * The argument's name.
   */
  arg?: string | null;
  /**
   * A JSON Pointer into it. Default: all of it.
   */
  path?: string;
}
/**
 * A step in a group.
 */
export interface Member {
  /**
   * Who does the work. Default `delegate`.
   */
  agent?: string | null;
  /**
   * What to do. In a chain the default is `{task}` for the first node, then `{previous}`.
   */
  task?: string | null;
  /**
   * A command for `sh -c`, with `task` as its stdin. No placeholder is filled in.
   */
  run?: string | null;
  /**
   * With `run`: variables for the command. Their values may hold placeholders.
   */
  env?: {
    [k: string]: string;
  } | null;
  /**
   * A question for a person. Only a yes lets the chain go on.
   */
  approve?: string | null;
  /**
   * Takes the place of its agent's own prompt.
   */
  systemPrompt?: string | null;
  /**
   * Names the answer, for `{outputs.NAME}` and conditions.
   */
  as?: string | null;
  /**
   * A short name. It may hold placeholders.
   */
  label?: string | null;
  /**
   * The stage of the workflow that this belongs to.
   */
  phase?: string | null;
  /**
   * The folder to work in, from the run's.
   */
  cwd?: string | null;
  /**
   * Files that the child is told to read first.
   */
  reads?: string[] | null;
  /**
   * Asks the child to keep notes in the run's shared `progress.md`.
   */
  progress?: boolean | null;
  /**
   * Whether the child starts from the parent's conversation.
   */
  context?: Context | null;
  /**
   * `provider/id` or a bare ID, with an optional `:thinking` suffix.
   */
  model?: string | null;
  /**
   * How hard the model thinks.
   */
  thinking?: Thinking | null;
  /**
   * Models that take over the conversation, in order, when a provider fails.
   */
  fallbackModels?: string[] | null;
  /**
   * The only tools that the child gets.
   */
  tools?: string[] | null;
  /**
   * Tools that the child never gets.
   */
  excludeTools?: string[] | null;
  /**
   * Skills to put in the system prompt, in place of the ones that pi finds.
   */
  skills?: string[] | null;
  /**
   * Extensions to load, in place of the ones that pi finds.
   */
  extensions?: string[] | null;
  /**
   * A rule for each tool; `*` stands for the rest.
   */
  permissions?: {
    [k: string]: Permission;
  } | null;
  /**
   * The agents that the child may delegate to; `*` is any. Default: none.
   */
  spawns?: string[] | null;
  /**
   * A file that gets the answer.
   */
  output?: (string | boolean) | null;
  /**
   * Whether later steps get the answer or only the name of its file.
   */
  outputMode?: OutputMode | null;
  /**
   * What the child's structured output must match.
   */
  outputSchema?: OutputSchema | null;
  /**
   * What the child's work must pass.
   */
  acceptance?: Acceptance | null;
  /**
   * Fails a child that changes no file, after one reminder.
   */
  completionGuard?: boolean | null;
  /**
   * After this many replies it is told to wrap up.
   */
  maxTurns?: number | null;
  /**
   * After this many tokens (input, output and cache writes) it is told to wrap up.
   */
  maxTokens?: number | null;
  /**
   * After this many US dollars it is told to wrap up.
   */
  maxCost?: number | null;
  /**
   * How many more replies it gets once told to wrap up. Default 2.
   */
  graceTurns?: number | null;
  /**
   * It fails after this long, not counting time in a queue.
   */
  maxExecutionTimeMs?: number | null;
  /**
   * It fails if one tool call takes this long.
   */
  toolTimeoutMs?: number | null;
  /**
   * Limits the number of its tool calls.
   */
  toolBudget?: ToolBudget | null;
  /**
   * It has stalled when its model is silent for this long. Default 90 s; 0 is never.
   */
  stallAfterMs?: number | null;
  /**
   * It fails when a stall lasts this much longer. Default 90 s; 0 is never.
   */
  stallKillAfterMs?: number | null;
  /**
   * Gives the child a git worktree of its own. Its changes come back as a patch.
   */
  worktree?:
    | (
        | boolean
        | {
            /**
             * A command that prepares it. What that makes is not part of the patch.
             */
            setup?: Command | null;
            /**
             * It starts from the result of the step with this `as`, and its patch holds that too.
             */
            from?: string | null;
            /**
             * It starts from this branch, tag or commit.
             */
            baseRef?: string | null;
          }
      )
    | null;
  /**
   * Has the operating system hold its commands and file tools to some folders, and off the network.
   */
  sandbox?: (SandboxMode | Sandbox | boolean) | null;
  /**
   * Lets processes that the child started live on after it has answered.
   */
  keepBackground?: boolean | null;
  /**
   * Where a pi child runs.
   */
  host?: Host | null;
  /**
   * The kind of program that the child is. Default `pi`.
   */
  backend?: Backend | null;
  /**
   * With `backend: command`: what to run.
   */
  command?: CommandLine | null;
  /**
   * With `backend: job`: how to reach the job.
   */
  job?: JobCommands | null;
  /**
   * The machine that the child runs on: one under `subagents.machines` in the user's settings, or `local`.
   */
  machine?: string | null;
  /**
   * How many copies run. Default 1.
   */
  count?: number | null;
  /**
   * Its failure is a warning, and does not fail the group.
   */
  allowFailure?: boolean | null;
}
/**
 * A JSON Schema with no remote `$ref`.
 */
export interface OutputSchema {}
/**
 * What a child's work must pass. Only what is set here can reject it.
 */
export interface Acceptance {
  /**
   * Shell commands that must succeed, run in order.
   */
  verify?: Command[];
  /**
   * What the child must report as satisfied.
   */
  criteria?: Criterion[];
  /**
   * What its report must hold.
   */
  evidence?: Evidence[];
  /**
   * An agent that reviews the finished work.
   */
  review?: Review | null;
  /**
   * An agent that reviews the edits as they are made, and once more at the end.
   */
  watchdog?: Review | null;
  /**
   * When the child should give up. They are told to it, and not enforced.
   */
  stopRules?: string[];
  /**
   * The least status that the work must reach.
   */
  level?: Level | null;
  /**
   * How many times a failure goes back to the child. Default 2.
   */
  maxFinalizationTurns?: number | null;
}
/**
 * An agent that reviews a child's work.
 */
export interface Review {
  /**
   * Who reviews. Default `reviewer`.
   */
  agent?: string | null;
  /**
   * What it should look for.
   */
  focus?: string | null;
  /**
   * For a watchdog: after how many tool calls it looks again. Default 5.
   */
  everyTools?: number | null;
}
/**
 * Limits the number of a child's tool calls.
 */
export interface ToolBudget {
  /**
   * From this many calls on, it is urged to finish.
   */
  soft?: number | null;
  /**
   * Past this many calls, the tools in `block` are refused.
   */
  hard?: number | null;
  /**
   * Names and `*` patterns. The default is the tools that only look, so that work can still be finished.
   */
  block?: string[];
}
/**
 * How to reach work that runs elsewhere. Every command but `start` finds the job's ID in `MUSTER_JOB_ID`.
 */
export interface JobCommands {
  /**
   * Takes the task on stdin, submits it, and prints the job's ID as its last line.
   */
  start: CommandLine;
  /**
   * Prints `queued`, `running`, `completed` or `failed`, and then any reason.
   */
  status: CommandLine;
  /**
   * Prints the answer of a completed job.
   */
  result: CommandLine;
  /**
   * Ends the job.
   */
  cancel: CommandLine;
  /**
   * The time between two `status` commands. Default 2 s.
   */
  pollMs?: number;
}
/**
 * Names a fan-out's list of results.
 */
export interface Collect {
  /**
   * The name.
   */
  as: string;
  /**
   * What the list must match.
   */
  outputSchema?: OutputSchema | null;
}
/**
 * The agent that picks.
 */
export interface Judge {
  /**
   * Default `reviewer`.
   */
  agent?: string | null;
  /**
   * What matters most.
   */
  focus?: string | null;
}
/**
 * Nodes that run again until a condition holds.
 */
export interface Repeat {
  /**
   * One round.
   */
  repeat: Node[];
  /**
   * Tested after each round, on the latest outputs.
   */
  until: Condition;
  /**
   * The run fails if `until` does not hold after this many rounds.
   */
  maxRounds: number;
  /**
   * One git worktree for all of its steps and rounds, and one patch.
   */
  worktree?:
    | (
        | boolean
        | {
            /**
             * A command that prepares it. What that makes is not part of the patch.
             */
            setup?: Command | null;
            /**
             * It starts from the result of the step with this `as`, and its patch holds that too.
             */
            from?: string | null;
            /**
             * It starts from this branch, tag or commit.
             */
            baseRef?: string | null;
          }
      )
    | null;
  /**
   * A short name. It may hold placeholders.
   */
  label?: string | null;
  /**
   * The stage of the workflow that this belongs to.
   */
  phase?: string | null;
}
/**
 * Holds when a place has a given value, or has another. It never holds for a place that has none.
 */
export interface Condition {
  /**
   * The output's name, unless `arg` is given.
   */
  output?: string;
  /**
   * The argument's name.
   */
  arg?: string | null;
  /**
   * A JSON Pointer into it. Default: all of it.
   */
  path?: string;
  /**
   * The value, unless `notEquals` is given.
   */
  equals?: unknown;
  /**
   * The value that it must not have.
   */
  notEquals?: unknown;
}
/**
 * One child.
 */
export interface Step {
  /**
   * Who does the work. Default `delegate`.
   */
  agent?: string | null;
  /**
   * What to do. In a chain the default is `{task}` for the first node, then `{previous}`.
   */
  task?: string | null;
  /**
   * A command for `sh -c`, with `task` as its stdin. No placeholder is filled in.
   */
  run?: string | null;
  /**
   * With `run`: variables for the command. Their values may hold placeholders.
   */
  env?: {
    [k: string]: string;
  } | null;
  /**
   * A question for a person. Only a yes lets the chain go on.
   */
  approve?: string | null;
  /**
   * Takes the place of its agent's own prompt.
   */
  systemPrompt?: string | null;
  /**
   * Names the answer, for `{outputs.NAME}` and conditions.
   */
  as?: string | null;
  /**
   * A short name. It may hold placeholders.
   */
  label?: string | null;
  /**
   * The stage of the workflow that this belongs to.
   */
  phase?: string | null;
  /**
   * The folder to work in, from the run's.
   */
  cwd?: string | null;
  /**
   * Files that the child is told to read first.
   */
  reads?: string[] | null;
  /**
   * Asks the child to keep notes in the run's shared `progress.md`.
   */
  progress?: boolean | null;
  /**
   * Whether the child starts from the parent's conversation.
   */
  context?: Context | null;
  /**
   * `provider/id` or a bare ID, with an optional `:thinking` suffix.
   */
  model?: string | null;
  /**
   * How hard the model thinks.
   */
  thinking?: Thinking | null;
  /**
   * Models that take over the conversation, in order, when a provider fails.
   */
  fallbackModels?: string[] | null;
  /**
   * The only tools that the child gets.
   */
  tools?: string[] | null;
  /**
   * Tools that the child never gets.
   */
  excludeTools?: string[] | null;
  /**
   * Skills to put in the system prompt, in place of the ones that pi finds.
   */
  skills?: string[] | null;
  /**
   * Extensions to load, in place of the ones that pi finds.
   */
  extensions?: string[] | null;
  /**
   * A rule for each tool; `*` stands for the rest.
   */
  permissions?: {
    [k: string]: Permission;
  } | null;
  /**
   * The agents that the child may delegate to; `*` is any. Default: none.
   */
  spawns?: string[] | null;
  /**
   * A file that gets the answer.
   */
  output?: (string | boolean) | null;
  /**
   * Whether later steps get the answer or only the name of its file.
   */
  outputMode?: OutputMode | null;
  /**
   * What the child's structured output must match.
   */
  outputSchema?: OutputSchema | null;
  /**
   * What the child's work must pass.
   */
  acceptance?: Acceptance | null;
  /**
   * Fails a child that changes no file, after one reminder.
   */
  completionGuard?: boolean | null;
  /**
   * After this many replies it is told to wrap up.
   */
  maxTurns?: number | null;
  /**
   * After this many tokens (input, output and cache writes) it is told to wrap up.
   */
  maxTokens?: number | null;
  /**
   * After this many US dollars it is told to wrap up.
   */
  maxCost?: number | null;
  /**
   * How many more replies it gets once told to wrap up. Default 2.
   */
  graceTurns?: number | null;
  /**
   * It fails after this long, not counting time in a queue.
   */
  maxExecutionTimeMs?: number | null;
  /**
   * It fails if one tool call takes this long.
   */
  toolTimeoutMs?: number | null;
  /**
   * Limits the number of its tool calls.
   */
  toolBudget?: ToolBudget | null;
  /**
   * It has stalled when its model is silent for this long. Default 90 s; 0 is never.
   */
  stallAfterMs?: number | null;
  /**
   * It fails when a stall lasts this much longer. Default 90 s; 0 is never.
   */
  stallKillAfterMs?: number | null;
  /**
   * Gives the child a git worktree of its own. Its changes come back as a patch.
   */
  worktree?:
    | (
        | boolean
        | {
            /**
             * A command that prepares it. What that makes is not part of the patch.
             */
            setup?: Command | null;
            /**
             * It starts from the result of the step with this `as`, and its patch holds that too.
             */
            from?: string | null;
            /**
             * It starts from this branch, tag or commit.
             */
            baseRef?: string | null;
          }
      )
    | null;
  /**
   * Has the operating system hold its commands and file tools to some folders, and off the network.
   */
  sandbox?: (SandboxMode | Sandbox | boolean) | null;
  /**
   * Lets processes that the child started live on after it has answered.
   */
  keepBackground?: boolean | null;
  /**
   * Where a pi child runs.
   */
  host?: Host | null;
  /**
   * The kind of program that the child is. Default `pi`.
   */
  backend?: Backend | null;
  /**
   * With `backend: command`: what to run.
   */
  command?: CommandLine | null;
  /**
   * With `backend: job`: how to reach the job.
   */
  job?: JobCommands | null;
  /**
   * The machine that the child runs on: one under `subagents.machines` in the user's settings, or `local`.
   */
  machine?: string | null;
}
/**
 * JavaScript that decides which children run.
 */
export interface Script {
  /**
   * The source: the body of an async function.
   */
  script?: string | null;
  /**
   * The file to read it from. Beside `script`, only its name in errors.
   */
  scriptPath?: string | null;
  /**
   * Text for the script's `args`.
   */
  task?: string | null;
  /**
   * How many of its calls run at once. Default 8.
   */
  concurrency?: number | null;
}
/**
 * What a run may spend, with every reviewer and nested run.
 */
export interface UsageBudget {
  /**
   * Input, output and cache writes.
   */
  tokens?: Thresholds;
  /**
   * US dollars.
   */
  costUsd?: Thresholds;
}
/**
 * The two levels of a budget.
 */
export interface Thresholds {
  /**
   * From here on, children are told to wrap up.
   */
  soft?: number | null;
  /**
   * From here on, no request to a model is sent.
   */
  hard?: number | null;
}
/**
 * When a child asks for attention.
 */
export interface Attention {
  /**
   * `false` turns notices off.
   */
  enabled?: boolean | null;
  /**
   * `needs_attention` after this long without a sign from its model. Default 60 s.
   */
  needsAttentionAfterMs?: number | null;
  /**
   * `needs_attention` after this many failed edits in a row. Default 3.
   */
  failedToolAttemptsBeforeAttention?: number | null;
  /**
   * `active_long_running` after this long. Default 4 minutes.
   */
  activeNoticeAfterMs?: number | null;
  /**
   * `active_long_running` after this many replies.
   */
  activeNoticeAfterTurns?: number | null;
  /**
   * `active_long_running` after this many tokens.
   */
  activeNoticeAfterTokens?: number | null;
  /**
   * How long a child waits for a reply to a question. Default 10 minutes, or 30 s if nobody watches.
   */
  questionTimeoutMs?: number | null;
  /**
   * The longest wait for a rate limit; past it the run is paused. Default 5 minutes, or 6 hours if it is detached.
   */
  maxWaitMs?: number | null;
}
/**
 * Where the document cuts an answer.
 */
export interface MaxOutput {
  /**
   * At most this many bytes.
   */
  bytes?: number;
  /**
   * At most this many lines.
   */
  lines?: number;
}
/**
 * What a plan would run.
 */
export interface Outline {
  /**
   * The plan's shape.
   */
  mode: Mode;
  /**
   * The folder that it would work in.
   */
  cwd: string;
  /**
   * The limits on the run, and who set each.
   */
  budget: StatedLimit[];
  /**
   * Its nodes, with the IDs that a run would give them.
   */
  nodes: OutlineNode[];
  /**
   * What the user should know.
   */
  warnings: string[];
}
/**
 * One limit on a run, and who set it.
 */
export interface StatedLimit {
  /**
   * Its field, such as `usageBudget.costUsd.hard`. One under `defaults` is for each step that sets none.
   */
  field: string;
  /**
   * Dollars, tokens, turns or milliseconds.
   */
  value: number;
  /**
   * `plan`, `command line`, or the path of a settings file.
   */
  source: string;
  /**
   * For a daily budget, what is spent of it today.
   */
  spent?: number | null;
}
/**
 * One node of a plan.
 */
export interface OutlineNode {
  /**
   * Its ID.
   */
  id: NodeId;
  /**
   * What it is.
   */
  kind: GraphNodeKind;
  /**
   * Its label.
   */
  label?: string | null;
  /**
   * The name of its output.
   */
  outputName?: string | null;
  /**
   * It is skipped unless this holds.
   */
  when?: {
    /**
     * The output's name, unless `arg` is given.
     */
    output: string;
    /**
     * The argument's name.
     */
    arg?: string | null;
    /**
     * A JSON Pointer into it. Default: all of it.
     */
    path: string;
    /**
     * The value, unless `notEquals` is given.
     */
    equals: unknown;
    /**
     * The value that it must not have.
     */
    notEquals?: unknown;
  } | null;
  /**
   * Whether the plan would go on if it failed.
   */
  allowFailure: boolean;
  /**
   * Whether it would run after a failure too.
   */
  always: boolean;
  /**
   * How one of its members would be picked: `first`, or `judge`. A judge is the last of its `children`.
   */
  pick?: string | null;
  /**
   * A group's or a fan-out's.
   */
  concurrency?: number | null;
  /**
   * A fan-out's.
   */
  expand?: {
    /**
     * Where the list is, unless `items` is given.
     */
    from: {
      /**
       * The output's name, unless `arg` is given.
       */
      output: string;
      /**
       * The argument's name.
       */
      arg?: string | null;
      /**
       * A JSON Pointer into it. Default: all of it.
       */
      path: string;
    };
    /**
     * The list itself.
     */
    items?: unknown[] | null;
    /**
     * The item's name in templates. `{item}` always works.
     */
    item: string | null;
    /**
     * A JSON Pointer to each item's unique key. Default: its index.
     */
    key: string | null;
    /**
     * With more items than this the fan-out fails, and starts none. A list that is known beforehand needs no limit.
     */
    maxItems: number;
    /**
     * What an empty list means.
     */
    onEmpty: "skip" | "fail";
  } | null;
  /**
   * How many steps each of a fan-out's items gets, if that is more than one.
   */
  count?: number | null;
  /**
   * A loop's.
   */
  until?: {
    /**
     * The output's name, unless `arg` is given.
     */
    output: string;
    /**
     * The argument's name.
     */
    arg?: string | null;
    /**
     * A JSON Pointer into it. Default: all of it.
     */
    path: string;
    /**
     * The value, unless `notEquals` is given.
     */
    equals: unknown;
    /**
     * The value that it must not have.
     */
    notEquals?: unknown;
  } | null;
  /**
   * A loop's.
   */
  maxRounds?: number | null;
  /**
   * Who would do the work.
   */
  agent?: string;
  /**
   * The start of its task.
   */
  task?: string;
  /**
   * A shell step's command.
   */
  run?: string | null;
  /**
   * Whether it is an approval, whose question is `task`.
   */
  approval?: boolean;
  /**
   * Its model; null if pi will pick one.
   */
  model?: string | null;
  /**
   * Its thinking level; null is pi's default.
   */
  thinking?: Thinking | null;
  /**
   * The models that would take over.
   */
  fallbackModels?: string[];
  /**
   * Its only tools; null is pi's default set.
   */
  tools?: string[] | null;
  /**
   * The tools that it would never get.
   */
  excludeTools?: string[];
  /**
   * The folder that it would work in.
   */
  cwd?: string;
  /**
   * Where it would run.
   */
  host?: Host;
  /**
   * The kind of program that it would be.
   */
  backend?: Backend;
  /**
   * The machine that it would run on; null is this one.
   */
  machine?: string | null;
  /**
   * Whether it would get a worktree.
   */
  worktree?: boolean;
  /**
   * `chain` or `loop`, if all the steps of that would share the worktree.
   */
  worktreeSharedBy?: string | null;
  /**
   * The step whose result the worktree would start from, or the ref.
   */
  worktreeStart?: string | null;
  /**
   * What its commands and file tools would be held to.
   */
  sandbox?: Sandbox | null;
  /**
   * What it could spend.
   */
  limits?: Limits;
  /**
   * The commands that its work would have to pass.
   */
  verify?: string[];
  /**
   * The agents that would review it.
   */
  reviewers?: string[];
  /**
   * The nodes inside it. A loop shows one round, and a fan-out one item.
   */
  children: OutlineNode[];
}
/**
 * What one child may spend, over all its attempts and repair turns.
 */
export interface Limits {
  /**
   * After this many replies it is told to wrap up.
   */
  maxTurns?: number | null;
  /**
   * After this many tokens (input, output and cache writes) it is told to wrap up.
   */
  maxTokens?: number | null;
  /**
   * After this many US dollars it is told to wrap up.
   */
  maxCost?: number | null;
  /**
   * How many more replies it gets once told to wrap up. Default 2.
   */
  graceTurns?: number | null;
  /**
   * It fails after this long, not counting time in a queue.
   */
  maxExecutionTimeMs?: number | null;
  /**
   * It fails if one tool call takes this long.
   */
  toolTimeoutMs?: number | null;
  /**
   * Limits the number of its tool calls.
   */
  toolBudget?: ToolBudget | null;
  /**
   * It has stalled when its model is silent for this long. Default 90 s; 0 is never.
   */
  stallAfterMs?: number | null;
  /**
   * It fails when a stall lasts this much longer. Default 90 s; 0 is never.
   */
  stallKillAfterMs?: number | null;
}
/**
 * Everything about one run.
 */
export interface Document {
  /**
   * The version of this document's format.
   */
  formatVersion: number;
  /**
   * The run.
   */
  runId: RunId;
  /**
   * Its plan's `name`.
   */
  name?: string | null;
  /**
   * What it was asked, within 4,000 bytes: its plan's `task`, or else those of its first steps.
   */
  task?: string | null;
  /**
   * The shape of its plan.
   */
  mode: Mode;
  /**
   * Where it stands.
   */
  state: Status;
  /**
   * Whether it is complete.
   */
  success: boolean;
  /**
   * Why it is not, for programs.
   */
  stopReason?: StopReason | null;
  /**
   * Why it is not, for people.
   */
  error?: string | null;
  /**
   * What a resume must change, or the run would end in the same way again.
   */
  resumeNeeds?: ResumeNeeds | null;
  /**
   * What `{previous}` would be after the last node that ran, cut at `maxOutput`. A structured value that came with
   * no words stands alone. For a script, what it has returned.
   */
  output: string;
  /**
   * Whether `output` was cut. Each step's `outputPath` has its part whole.
   */
  truncated?: boolean;
  /**
   * The lines that its script has logged.
   */
  log?: string[];
  /**
   * The values that its script has emitted.
   */
  emitted?: unknown[];
  /**
   * The answers that have names. Their `text` is cut at `maxOutput`, and so is each `text` in a collection.
   */
  outputs: {
    [k: string]: NamedOutput;
  };
  /**
   * All that the run has consumed.
   */
  usage: Usage;
  /**
   * The share of those prompt tokens that the provider's cache served, from 0 to 1. Absent with no sign of a cache.
   */
  cacheHitRate?: number | null;
  /**
   * What it may consume.
   */
  usageBudget?: UsageBudget | null;
  /**
   * When a rate limit lets it go on. A run that is paused for one keeps this.
   */
  waitingUntil?: Timestamp | null;
  /**
   * What the user should know.
   */
  warnings: string[];
  /**
   * The supervisor's process.
   */
  pid: number;
  /**
   * The folder that the run works in.
   */
  cwd: string;
  /**
   * The folder that holds its files.
   */
  runDir: RunDir;
  /**
   * When it started.
   */
  startedAt: Timestamp;
  /**
   * When it ended.
   */
  endedAt?: Timestamp | null;
  /**
   * One row for each child, or for a fan-out that has not expanded, in plan order.
   */
  steps: StepRow[];
  /**
   * The same steps, in the plan's structure.
   */
  workflowGraph: Graph;
}
/**
 * What a [`Resume`] must hold to get a run past the node that has failed.
 */
export interface ResumeNeeds {
  /**
   * A `maxItems` of at least this.
   */
  maxItems?: number | null;
  /**
   * A `maxChildren` of at least this.
   */
  maxChildren?: number | null;
  /**
   * A `message` that has this step correct its list.
   */
  step?: StepId | null;
}
/**
 * An answer that has a name.
 */
export interface NamedOutput {
  /**
   * The answer.
   */
  text: string;
  /**
   * What its step wrote before, if `text` is only a short remark after that.
   */
  longReply?: string | null;
  /**
   * Its structured output.
   */
  structured?: unknown;
}
/**
 * What a reply, a child or a run consumed.
 */
export interface Usage {
  /**
   * Prompt tokens that no cache served.
   */
  input: number;
  /**
   * Generated tokens.
   */
  output: number;
  /**
   * Prompt tokens read from the provider's cache.
   */
  cacheRead: number;
  /**
   * Prompt tokens written to the provider's cache.
   */
  cacheWrite: number;
  /**
   * US dollars.
   */
  cost: number;
  /**
   * Replies from a model.
   */
  turns: number;
}
/**
 * One child.
 */
export interface StepRow {
  /**
   * It never changes, and is never reused.
   */
  id: StepId;
  /**
   * Who does the work.
   */
  agent: string;
  /**
   * Its name in views.
   */
  label: string;
  /**
   * The start of its task, on one line.
   */
  task?: string | null;
  /**
   * The stage of the workflow that it belongs to.
   */
  phase?: string | null;
  /**
   * In a fan-out: its item's key.
   */
  itemKey?: string | null;
  /**
   * Where it stands.
   */
  status: Status;
  /**
   * Why it ended as it did, for programs.
   */
  stopReason?: StopReason | null;
  /**
   * What went wrong, for people.
   */
  error?: string | null;
  /**
   * With `timeout`: what it was doing.
   */
  timeoutPhase?: TimeoutPhase | null;
  /**
   * Its answer, or its text so far, cut at `maxOutput`.
   */
  output: string;
  /**
   * What it wrote before, if `output` is only a short remark after that. It is cut in the same way.
   */
  longReply?: string | null;
  /**
   * The file that holds its whole text, once it has ended.
   */
  outputPath: string;
  /**
   * Whether `output` or `longReply` was cut.
   */
  truncated?: boolean;
  /**
   * Its answers from before each follow-up.
   */
  earlierOutputs?: EarlierOutput[];
  /**
   * The `output` file that got its answer.
   */
  savedPath?: string | null;
  /**
   * Why its answer could not be saved.
   */
  outputSaveError?: string | null;
  /**
   * The value that matched its `outputSchema`.
   */
  structuredOutput?: unknown;
  /**
   * The model that answered; before that, the one that will.
   */
  model?: string | null;
  /**
   * The model that it was started on.
   */
  requestedModel?: string | null;
  /**
   * Each model that it has tried.
   */
  modelAttempts: ModelAttempt[];
  /**
   * All that it has consumed, with its reviewers and nested runs.
   */
  usage: Usage;
  /**
   * The share of those prompt tokens that the provider's cache served, from 0 to 1. Absent with no sign of a cache.
   */
  cacheHitRate?: number | null;
  /**
   * Whether it answered after being told to wrap up.
   */
  wrappedUp?: boolean;
  /**
   * Set for each candidate of a `pick`: whether it is the one whose answer and patch go on.
   */
  picked?: boolean | null;
  /**
   * Why it was picked.
   */
  pickReason?: string | null;
  /**
   * Whether the run has gone on without it, by `allowFailure` or `pick`. It then counts for no verdict.
   */
  excused?: boolean;
  /**
   * How its work was checked.
   */
  acceptance?: AcceptanceLedger | null;
  /**
   * Its worktree, and its patch.
   */
  worktree?: Worktree | null;
  /**
   * Without a worktree: the first 200 files that its file tools have changed, and its commands if git was asked.
   */
  editedFiles?: string[];
  /**
   * The messages that were sent to it, with their receipts.
   */
  steers: Steer[];
  /**
   * What it waits to be told.
   */
  question?: Question | null;
  /**
   * What it last said of its progress.
   */
  progress?: string | null;
  /**
   * Why it may be worth a look.
   */
  activityState?: Activity | null;
  /**
   * Its reviewers, and the children of its nested runs.
   */
  children?: StepRow[];
  /**
   * The tool that is running now.
   */
  currentTool?: string | null;
  /**
   * While it runs: its latest tool calls, the newest last.
   */
  calls?: ToolCall[];
  /**
   * Why its request to its model is held back.
   */
  waitingFor?: WaitReason | null;
  /**
   * Where it runs.
   */
  host: Host;
  /**
   * The kind of program that it is.
   */
  backend?: Backend & string;
  /**
   * A shell step's command.
   */
  run?: string | null;
  /**
   * The machine that it runs on, unless that is the supervisor's.
   */
  machine?: string | null;
  /**
   * Its latest job, on Slurm or with the `job` backend.
   */
  job?: Job | null;
  /**
   * SHA-256 of the task, prompt, model, tools and other settings that it was launched with.
   */
  launchDigest?: string | null;
  /**
   * Its session: pi's own file, or one that names another backend's.
   */
  sessionFile: string;
  /**
   * When a script called for it.
   */
  calledAt?: Timestamp | null;
  /**
   * When it started.
   */
  startedAt?: Timestamp | null;
  /**
   * When it ended.
   */
  endedAt?: Timestamp | null;
}
/**
 * An answer that a follow-up has replaced.
 */
export interface EarlierOutput {
  /**
   * The answer, cut at `maxOutput`.
   */
  output: string;
  /**
   * The file that holds it whole.
   */
  outputPath: string;
}
/**
 * A child's time on one model.
 */
export interface ModelAttempt {
  /**
   * `provider/id`.
   */
  model: string;
  /**
   * Whether the model carried the step to an answer.
   */
  success: boolean;
  /**
   * How it failed.
   */
  error?: string | null;
  /**
   * What the attempt consumed.
   */
  usage: Usage;
}
/**
 * How a step's work was checked.
 */
export interface AcceptanceLedger {
  /**
   * What its last round earned.
   */
  status: AcceptanceStatus;
  /**
   * The commands of every round, in order.
   */
  verifyRuns: VerifyRun[];
  /**
   * Every round.
   */
  rounds: AcceptanceRound[];
}
/**
 * One run of a verify command.
 */
export interface VerifyRun {
  /**
   * The command's name.
   */
  id: string;
  /**
   * The command.
   */
  command: string;
  /**
   * Its round, from 1.
   */
  round: number;
  /**
   * How it went.
   */
  status: VerifyStatus;
  /**
   * Its exit status, if it exited by itself.
   */
  exitCode?: number | null;
  /**
   * The end of its stdout.
   */
  stdout: string;
  /**
   * The end of its stderr.
   */
  stderr: string;
  /**
   * How long it took.
   */
  durationMs: number;
}
/**
 * One round of acceptance. Its commands are in `verifyRuns`.
 */
export interface AcceptanceRound {
  /**
   * The child's report block.
   */
  report?: unknown;
  /**
   * What reviewers said.
   */
  reviews: ReviewResult[];
  /**
   * Why the work was not accepted. Empty if it was.
   */
  failures: string[];
}
/**
 * What a reviewer said.
 */
export interface ReviewResult {
  /**
   * The reviewer.
   */
  agent?: string;
  /**
   * Its judgement.
   */
  verdict: ReviewVerdict;
  /**
   * What it found.
   */
  findings?: string[];
}
/**
 * A child's git worktree, and what it made there.
 */
export interface Worktree {
  /**
   * Where it is, or was.
   */
  path: string;
  /**
   * The child's folder in it.
   */
  cwd: string;
  /**
   * The root of the checkout that it is a copy of.
   */
  checkout?: string | null;
  /**
   * The step, or the shared worktree, whose result it started from. Its patch holds that too.
   */
  from?: StepId | null;
  /**
   * Its name, if the steps of a chain or a loop share it.
   */
  shared?: StepId | null;
  /**
   * The one of those steps that shows the patch: the last to have ended.
   */
  patchStep?: StepId | null;
  /**
   * The status of that chain or loop.
   */
  sharedStatus?: Status | null;
  /**
   * Everything that the child changed, once it has ended.
   */
  patchPath?: string | null;
  /**
   * The patch's size.
   */
  filesChanged?: number;
  /**
   * Lines added.
   */
  insertions?: number;
  /**
   * Lines removed.
   */
  deletions?: number;
  /**
   * The first of the changed files.
   */
  files?: string[];
  /**
   * Why the worktree is still there after the child has ended.
   */
  kept?: string | null;
  /**
   * Whether its patch is in the checkout.
   */
  applied?: boolean;
  /**
   * Whether its patch is on a branch.
   */
  branched?: boolean;
  /**
   * Whether it and its patch have been deleted.
   */
  discarded?: boolean;
}
/**
 * A message for a child, and its receipt.
 */
export interface Steer {
  /**
   * Its name in the run.
   */
  id: string;
  /**
   * The message.
   */
  text: string;
  /**
   * When it reaches the child.
   */
  mode: SteerMode;
  /**
   * Whether it has.
   */
  state: SteerState;
}
/**
 * Something that a child waits to be told.
 */
export interface Question {
  /**
   * Its name in the run.
   */
  id: string;
  /**
   * The question.
   */
  text: string;
  /**
   * Whether it is an `approve` step's, which only a person can answer.
   */
  approval?: boolean;
}
/**
 * One of a running child's latest tool calls, or the verify command that is running.
 */
export interface ToolCall {
  /**
   * The tool's name, or `verify`.
   */
  tool: string;
  /**
   * Its command or path, on one short line.
   */
  subject: string;
  /**
   * When it started.
   */
  startedAt: Timestamp;
  /**
   * When it ended.
   */
  endedAt?: Timestamp | null;
  /**
   * Whether it gave an error.
   */
  failed?: boolean;
}
/**
 * Work as a scheduler knows it.
 */
export interface Job {
  /**
   * The scheduler's ID for it.
   */
  id: string;
  /**
   * The node that runs it, if that is known.
   */
  node?: string | null;
}
/**
 * A run's steps, in the structure of its plan.
 */
export interface Graph {
  /**
   * The run.
   */
  runId: RunId;
  /**
   * The shape of its plan.
   */
  mode: Mode;
  /**
   * The phases, in order of first use.
   */
  phases: GraphPhase[];
  /**
   * The plan's nodes.
   */
  nodes: GraphNode[];
  /**
   * The node whose turn it is.
   */
  currentNodeId?: NodeId | null;
}
/**
 * The nodes that share a `phase`.
 */
export interface GraphPhase {
  /**
   * The phase.
   */
  title: string;
  /**
   * Its nodes, at any depth.
   */
  nodeIds: NodeId[];
}
/**
 * A node of the graph. One that is a child has the ID of its row in `steps`.
 */
export interface GraphNode {
  /**
   * It never changes.
   */
  id: NodeId;
  /**
   * What it is.
   */
  kind: GraphNodeKind;
  /**
   * Its name in views.
   */
  label: string;
  /**
   * Its phase.
   */
  phase?: string | null;
  /**
   * Where it stands.
   */
  status: Status;
  /**
   * In a fan-out: its item's key.
   */
  itemKey?: string | null;
  /**
   * In a loop: its round, from 1.
   */
  round?: number | null;
  /**
   * The name of its output.
   */
  outputName?: string | null;
  /**
   * What went wrong.
   */
  error?: string | null;
  /**
   * A fan-out's own acceptance.
   */
  acceptance?: AcceptanceLedger | null;
  /**
   * The nodes inside it.
   */
  children?: GraphNode[];
}
/**
 * The worktrees of a run, after a request about them.
 */
export interface Patches {
  /**
   * The run.
   */
  runId: RunId;
  /**
   * One for each step that was asked about.
   */
  steps: PatchReport[];
  /**
   * What the user should know, such as that rejected work was applied.
   */
  warnings: string[];
}
/**
 * A commit that `apply` has made.
 */
export interface Commit {
  /**
   * Its hash.
   */
  id: string;
  /**
   * The first line of its message.
   */
  subject: string;
}
/**
 * Runs, the newest first.
 */
export interface RunList {
  /**
   * The runs.
   */
  runs: RunSummary[];
  /**
   * Run folders that could not be read, and why.
   */
  warnings: string[];
}
/**
 * A run in a list. Its fields mean what they do in the run document.
 */
export interface RunSummary {
  runId: RunId;
  name?: string | null;
  mode: Mode;
  state: Status;
  stopReason?: StopReason | null;
  usage: Usage;
  cwd: string;
  startedAt: Timestamp;
  endedAt?: Timestamp | null;
  waitingUntil?: Timestamp | null;
  /**
   * The start of its task, on one line.
   */
  task?: string | null;
  /**
   * Whether it has an open question.
   */
  asking?: boolean;
  /**
   * The start of the first.
   */
  question?: string | null;
  /**
   * Whether a child needs attention.
   */
  stuck?: boolean;
  /**
   * How many rows its `steps` has. 0 if an earlier release listed it.
   */
  steps?: number;
  /**
   * How many of those are complete.
   */
  done?: number;
  /**
   * How many patches of complete work are neither applied nor discarded.
   */
  patches?: number;
}
/**
 * Runs, each followed by its steps if it is under way or unfolded. Those that need somebody come first.
 */
export interface Overview {
  rows: Row[];
  /**
   * Runs that could not be read, and why.
   */
  warnings: string[];
}
/**
 * One line of a view. Its texts are short, and hold no control characters.
 */
export interface Row {
  runId: RunId;
  /**
   * Absent in a run's own row.
   */
  step?: StepId | null;
  /**
   * 0 for a run, 1 for its steps, and more for their reviewers and nested children.
   */
  depth: number;
  /**
   * A run's task, or a step's label.
   */
  name: string;
  /**
   * A step's task, where its label does not tell it from others.
   */
  task: string;
  /**
   * Its status; or `asking`, `waiting` or `stuck` for one that is running.
   */
  state: string;
  /**
   * One character for that.
   */
  symbol: string;
  tone: Tone;
  /**
   * Whether it is under way, so that its time moves on.
   */
  live: boolean;
  /**
   * What it is doing, or how it ended.
   */
  note: string;
  /**
   * When it began to do that.
   */
  noteSince?: Timestamp | null;
  /**
   * When a rate limit lets it go on.
   */
  waitingUntil?: Timestamp | null;
  model: string;
  /**
   * A run's total, or a step's own, without the rows below it.
   */
  tokens: number;
  /**
   * The same, in dollars.
   */
  cost: number;
  /**
   * The same, in replies.
   */
  turns: number;
  /**
   * A run's budget in dollars.
   */
  budget?: number | null;
  /**
   * A run's folder.
   */
  cwd?: string | null;
  startedAt?: Timestamp | null;
  endedAt?: Timestamp | null;
  /**
   * A running child's latest tool calls.
   */
  calls: ToolCall[];
  actions: Action[];
}
/**
 * A part of a transcript.
 */
export interface Transcript {
  /**
   * Finished entries, in the order in which they ended. They never change.
   */
  entries: TranscriptEntry[];
  /**
   * What is under way after them, such as a running tool or the reply so far. It replaces any earlier `current`.
   */
  current: TranscriptEntry[];
  /**
   * The `after` for the next call.
   */
  next: number;
  /**
   * Whether further entries are there already.
   */
  more: boolean;
}
/**
 * One thing that happened in a step. Its texts are as a child or a command wrote them, so escape them.
 */
export interface TranscriptEntry {
  /**
   * Its position, from 1. One that is under way has none.
   */
  seq?: number | null;
  /**
   * When it began. 0 for what is only waiting to happen.
   */
  at: Timestamp;
  /**
   * What it is.
   */
  type: EntryKind;
  /**
   * A word or two for that, such as a tool's name.
   */
  label: string;
  /**
   * What it is about, on one line: a command, a path, a model.
   */
  subject?: string;
  /**
   * A tool's or a check's command or arguments, if `subject` does not have them whole.
   */
  input?: string;
  /**
   * The words, or the output. A long one has its middle left out.
   */
  text?: string;
  /**
   * An edit, as the hunks of a unified diff.
   */
  diff?: string;
  /**
   * How it went.
   */
  mark?: Mark | null;
  /**
   * How long it took.
   */
  durationMs?: number | null;
}
/**
 * What `muster doctor` found.
 */
export interface Diagnosis {
  /**
   * Whether a plan can run: no check has failed.
   */
  ok: boolean;
  /**
   * The checks.
   */
  checks: Check[];
}
/**
 * One check.
 */
export interface Check {
  /**
   * What was checked.
   */
  name: string;
  /**
   * How it went.
   */
  health: Health;
  /**
   * What was found, and any fix.
   */
  detail: string;
}
/**
 * The agents, for the tool's description.
 */
export interface Menu {
  /**
   * At most 1,000 bytes.
   */
  text: string;
}
/**
 * The runs that a parent has launched, the oldest first.
 */
export interface OwnRuns {
  /**
   * All of them.
   */
  all?: string[];
  /**
   * Those whose end it has not heard of.
   */
  open?: string[];
}
/**
 * What a call has done, and what is left to its caller.
 */
export interface Called {
  /**
   * For the model.
   */
  text: string;
  /**
   * The runs that `next` is about.
   */
  runs: Document[];
  next: Next;
  /**
   * What a resumed run had consumed, which a parent that takes it over does not pay for.
   */
  spentBefore: Usage;
}
/**
 * A run, and what its parent is told of it.
 */
export interface Report {
  /**
   * The run document.
   */
  run: Document;
  /**
   * The same, for a model.
   */
  text: string;
  /**
   * What in it is worth waking a parent for.
   */
  news: News[];
}
/**
 * One reason to wake a parent.
 */
export interface News {
  /**
   * The same in every report that holds this news, so that it can be told once.
   */
  key: string;
  /**
   * What has happened.
   */
  kind: NewsKind;
}
/**
 * One run of a conversation. The parent stores this, so that it outlives any one process.
 */
export interface Account {
  /**
   * The run's ID.
   */
  runId: string;
  /**
   * Whether the run has a supervisor of its own.
   */
  background: boolean;
  /**
   * Whether the parent has yet to hear of the run's end.
   */
  open: boolean;
  /**
   * The keys of the news that the parent has had.
   */
  heard: string[];
  /**
   * What the parent has been charged.
   */
  billed: Usage;
  /**
   * Grows with each change. Of two copies, store the one with the higher revision.
   */
  revision?: number;
}
/**
 * The process that stores a conversation's accounts.
 */
export interface Client {
  /**
   * The same for every process that has the conversation open.
   */
  conversationId: string;
  /**
   * When the process started, in microseconds since 1970. It tells the processes apart.
   */
  startedAt: number;
}
/**
 * A call that has had its effect.
 */
export interface Begun {
  /**
   * The model's answer, unless something is pending.
   */
  delivery: Delivery;
  /**
   * What is left to finish.
   */
  pending?: Pending | null;
}
/**
 * A tool result, a wake-up, or the last word of a conversation. It counts as told and paid once it is returned.
 */
export interface Delivery {
  /**
   * The words.
   */
  text: string;
  /**
   * Whether they tell of a refused call, or of a run that did not succeed.
   */
  isError: boolean;
  /**
   * The runs that they are about.
   */
  runs: Document[];
  /**
   * The same, as the rows of a view.
   */
  rows: Row[];
  /**
   * What to add to the parent's own spend.
   */
  charges: Charge[];
  /**
   * The accounts that have changed. Store them.
   */
  accounts: Account[];
}
/**
 * What a run has spent since it was last billed.
 */
export interface Charge {
  /**
   * The run's ID.
   */
  runId: string;
  /**
   * The amount.
   */
  usage: Usage;
}
/**
 * What is left of a call. It is plain data, so another process can finish a call that this one began.
 */
export interface Pending {
  /**
   * The runs that the answer will be about.
   */
  runIds: string[];
  wait: Wait;
  heading: Heading;
}
/**
 * What is left of a call. It is plain data, so another process can finish a call that this one began.
 */
export interface Pending1 {
  /**
   * The runs that the answer will be about.
   */
  runIds: string[];
  wait: Wait;
  heading: Heading;
}
/**
 * What `conversation.takeNews` found.
 */
export interface TakenNews {
  /**
   * Null if there is none.
   */
  news?: Delivery | null;
}
/**
 * What differs from the change before. Reading it tells the model nothing.
 */
export interface Change {
  /**
   * The runs that have been read again.
   */
  runs: RunView[];
  /**
   * Whether there is news to wake the parent with.
   */
  hasNews: boolean;
}
/**
 * A followed run, as it is now.
 */
export interface RunView {
  /**
   * The run's ID.
   */
  runId: string;
  /**
   * Its document, if that can be read.
   */
  run?: Document | null;
  /**
   * The same, as the rows of a view.
   */
  rows: Row[];
  /**
   * The same, in words.
   */
  text: string;
  /**
   * False once it has ended, and while it cannot be read.
   */
  underWay: boolean;
}
