// Generated from the Rust types by `cargo xtask codegen`. Do not edit.

/**
 * What a child asks of its run.
 */
export type Request =
  | {
      kind: "model_call";
    }
  | {
      kind: "tool_call";
      /**
       * The tool's name.
       */
      tool: string;
      /**
       * Its arguments as JSON, whole: somebody may be asked to approve them.
       */
      arguments: string;
    }
  | {
      kind: "structured_output";
      /**
       * The argument, exactly as the model wrote it.
       */
      value: unknown;
    }
  | {
      kind: "question";
      /**
       * The question.
       */
      text: string;
    }
  | {
      kind: "progress";
      /**
       * The news.
       */
      text: string;
    }
  | {
      kind: "delegate";
      /**
       * The tool's arguments.
       */
      plan: unknown;
    }
  | {
      kind: "context_overflow";
    }
  | {
      kind: "file_tool_call";
      /**
       * The tool's name.
       */
      tool: string;
      /**
       * Its arguments as JSON, whole.
       */
      arguments: string;
      /**
       * The file or folder, with links resolved where the child's program can do that.
       */
      path: string;
      /**
       * What the tool does with it.
       */
      access: FileAccess;
    }
  | (ModelRequest & {
      kind: "model_request";
    })
  | {
      kind: "model_alive";
    }
  | (RateLimit & {
      kind: "rate_limited";
    })
  | {
      kind: "unmetered";
      /**
       * The reply's estimated size.
       */
      tokens: number;
    };
/**
 * What a file tool does with its path.
 */
export type FileAccess = "write" | "read" | "read_uncopied";
/**
 * Why a child calls its model.
 */
export type RequestPurpose = "turn" | "compaction" | "cache_warming";
/**
 * A run's answer to a [`Request`].
 */
export type Answer =
  | {
      kind: "granted";
      /**
       * For a model call: a user message that joins the conversation here. For a tool of ours: its result.
       */
      note: string | null;
    }
  | {
      kind: "denied";
      /**
       * What the model is told.
       */
      reason: string;
    };
/**
 * A line for pi's stdin.
 */
export type Command =
  | {
      type: "get_state";
    }
  | {
      type: "get_available_models";
    }
  | {
      type: "prompt";
      id?: string | null;
      message: string;
      streamingBehavior?: "steer" | null;
    }
  | {
      type: "abort";
    }
  | {
      type: "set_model";
      provider: string;
      modelId: string;
    }
  | {
      type: "set_thinking_level";
      level: Thinking;
    }
  | {
      type: "extension_ui_response";
      id: string;
      value: string;
    }
  | {
      type: "extension_ui_response";
      id: string;
      cancelled: boolean;
    };
/**
 * How hard a model thinks.
 */
export type Thinking = "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
/**
 * What the pool takes besides pi's [commands](super::Command).
 */
export type Control =
  | {
      type: "ping";
    }
  | {
      type: "warm";
      /**
       * Where that child will work.
       */
      cwd: string;
    }
  | {
      type: "open";
      /**
       * The folder that it works in.
       */
      cwd: string;
      /**
       * Its session file.
       */
      session: string | null;
      /**
       * Its model.
       */
      model: ModelChoice;
      /**
       * What it may use.
       */
      powers: Powers;
      /**
       * How it behaves.
       */
      setup: Setup;
      /**
       * Variables for every process that it starts.
       */
      env: {
        [k: string]: string;
      };
    }
  | {
      type: "close";
    };
/**
 * Whether a child gets something that pi would find by itself.
 */
export type Ambient = "on" | "off";
/**
 * Where a sandbox lets a step write, besides a temporary folder.
 */
export type SandboxMode = "read-only" | "workspace";
/**
 * What a provider was registered with.
 */
export type Registration = "data" | "code";
/**
 * How a child ends. One that is declined or evicted can go on in a process of its own, and an outdated one in a new pi.
 */
export type Ending = "muster_closed" | "muster_declined" | "muster_died" | "muster_evicted" | "muster_outdated";

/**
 * The messages that pass between muster and its scripts.
 */
export interface Messages {
  request: Request;
  answer: Answer;
  command: Command;
  control: Control;
  ending: Ending;
}
/**
 * A request that a child is about to send.
 */
export interface ModelRequest {
  /**
   * Why it is sent.
   */
  purpose: RequestPurpose;
  /**
   * `provider/id`.
   */
  model: string;
  /**
   * The size of its whole prompt, estimated from the text.
   */
  promptTokens: number;
  /**
   * `None` if the model is a router, and so has no prices of its own.
   */
  prices: Prices | null;
  /**
   * How the prompt begins.
   */
  prefix: Prefix | null;
}
/**
 * US dollars for a million tokens.
 */
export interface Prices {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
}
/**
 * The tools and the system prompt, which come first in a request, and which siblings may share.
 */
export interface Prefix {
  /**
   * The same for the same text.
   */
  hash: string;
  /**
   * Its estimated size.
   */
  tokens: number;
}
/**
 * A provider has refused a request for now.
 */
export interface RateLimit {
  /**
   * How long until it takes requests again, if it has said.
   */
  waitMs: number | null;
  /**
   * Its own words.
   */
  message: string;
}
/**
 * A model, and how hard it thinks.
 */
export interface ModelChoice {
  /**
   * `provider/id`. `None` is pi's default model.
   */
  id?: string | null;
  /**
   * `None` is pi's default level.
   */
  thinking?: Thinking | null;
}
/**
 * What a child may use.
 */
export interface Powers {
  /**
   * Its only tools, as names and `*` patterns. `None` is pi's default set.
   */
  tools?: string[] | null;
  /**
   * Tools that it never gets.
   */
  excludeTools: string[];
  /**
   * Whether it may reach MCP servers.
   */
  mcp: Ambient & string;
  /**
   * Whether it loads the extensions that pi finds.
   */
  ambientExtensions: Ambient & string;
  /**
   * Extensions that it loads besides, as pi's `-e` takes them.
   */
  extensions?: string[];
  /**
   * Whether it is offered the skills that pi finds.
   */
  ambientSkills: Ambient & string;
  /**
   * Whether it reads `AGENTS.md` and `CLAUDE.md`.
   */
  contextFiles: Ambient & string;
  /**
   * Whether pi trusts the project. `None` leaves that to pi's saved decision.
   */
  projectTrusted?: boolean | null;
  /**
   * The ceiling that any muster it starts must inherit.
   */
  ceiling?: Ceiling | null;
  /**
   * What its commands and file tools are held to.
   */
  sandbox?: Sandbox | null;
}
/**
 * The most that any child may have. It is inherited, and can only narrow.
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
 * What muster's code inside a child does for it.
 */
export interface Setup {
  /**
   * Takes the place of pi's system prompt.
   */
  replacePrompt: string | null;
  /**
   * Follows the system prompt, and the user's own additions to it.
   */
  appendPrompt: string;
  /**
   * With a schema, the child gets the `structured_output` tool.
   */
  outputSchema: OutputSchema | null;
  /**
   * Whether it asks before each tool runs.
   */
  askBeforeTools: boolean;
  /**
   * Whether it must ask before each request to a model. A pi child always does.
   */
  askBeforeModel: boolean;
  /**
   * The agents that it may delegate to, if any. It then gets the `subagent` tool.
   */
  subagent: string | null;
  /**
   * Set if it works in a worktree. It then asks before each file tool runs.
   */
  worktree: WorktreeRoots | null;
  /**
   * The MCP tools to offer its model directly, as names and `*` patterns.
   */
  mcpTools: string[];
  /**
   * The parent's keys and registered providers. The runner fills this in.
   */
  providers?: Providers;
  /**
   * The providers of its models that the parent had registered. It does not start without them.
   */
  requiredProviders?: {
    [k: string]: Registration;
  };
  /**
   * What is particular to this child, and must outlast a compaction. It follows the task, so that siblings have the
   * same system prompt.
   */
  notes: string[];
  /**
   * Whether its siblings may work in other folders. Its own is then named in a note, and not in the system prompt.
   */
  hasOwnFolder: boolean;
  /**
   * Set if its session begins as a copy of its parent's.
   */
  fork: ForkSetup | null;
  /**
   * How [`Powers::sandbox`] is enforced. The runner fills this in.
   */
  sandbox?: SandboxSetup | null;
}
/**
 * A JSON Schema with no remote `$ref`.
 */
export interface OutputSchema {}
/**
 * A worktree, and what it is a copy of.
 */
export interface WorktreeRoots {
  /**
   * The worktree's root.
   */
  path: string;
  /**
   * The root of the user's checkout.
   */
  checkout: string;
  /**
   * Whether the child reads the `AGENTS.md` files above that.
   */
  contextFiles: boolean;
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
  hasCode: boolean;
}
/**
 * How a fork goes on from its parent's conversation.
 */
export interface ForkSetup {
  /**
   * Tells it that it is now the child.
   */
  notice: string;
  /**
   * The result of each tool call that the parent had open.
   */
  openCallResult: string;
  /**
   * If the model has cached this much of the parent's, the fork's requests keep the parent's system prompt and tools.
   * With none, they never do.
   */
  minSharedTokens: number | null;
}
/**
 * How to run a program in a step's sandbox.
 */
export interface SandboxSetup {
  /**
   * What goes before the program and its arguments.
   */
  command: string[];
  /**
   * Variables for the program.
   */
  env: {
    [k: string]: string;
  };
  /**
   * Says what the rule is.
   */
  notice: string;
  /**
   * Output that has one of these, in lower case, gets the notice.
   */
  signs: string[];
}

export const ASK_TITLE = "muster:ask" as const;

export const HALT_COMMAND = "muster-halt" as const;

export const IDLE_COMMAND = "muster-idle" as const;

export const SUBAGENT_TOOL = {
  "name": "subagent",
  "summary": "Delegate work to child agents: one, several in parallel, or a chain",
  "description": "Delegates work, and returns the answers. Give one of: `task`; `tasks`, which run side by side; or `chain`, whose steps run in order and see {previous}. A child knows only its task. Allowed agents: ",
  "unknownAgents": "Action \"list\" names them.",
  "parameters": {
    "type": "object",
    "properties": {
      "agent": {
        "type": "string"
      },
      "task": {
        "type": "string"
      },
      "tasks": {
        "type": "array",
        "items": {
          "type": "object",
          "properties": {
            "agent": {
              "type": "string"
            },
            "task": {
              "type": "string"
            }
          }
        }
      },
      "chain": {
        "type": "array",
        "items": {
          "type": "object",
          "properties": {
            "agent": {
              "type": "string"
            },
            "task": {
              "type": "string"
            }
          }
        }
      }
    }
  }
} as const;
