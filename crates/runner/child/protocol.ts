// The types that cross from Rust: muster_core::child and muster_protocol::pi.

export type Thinking = "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
export type JsonSchema = boolean | Record<string, unknown>;
type Ambient = "on" | "off";

export interface Setup {
  replacePrompt: string | null;
  appendPrompt: string;
  outputSchema: JsonSchema | null;
  askBeforeTools: boolean;
  askBeforeModel: boolean;
  subagent: string | null;
  worktree: WorktreeRoots | null;
}

export interface WorktreeRoots {
  path: string;
  checkout: string;
  contextFiles: boolean;
}

export type FileAccess = "write" | "read" | "read_uncopied";

export type Request =
  | { kind: "model_call" }
  | { kind: "tool_call"; tool: string; arguments: string }
  | { kind: "file_tool_call"; tool: string; arguments: string; path: string; access: FileAccess }
  | { kind: "structured_output"; value: unknown }
  | { kind: "question" | "progress"; text: string }
  | { kind: "delegate"; plan: unknown }
  | { kind: "context_overflow" };

export type Answer = { kind: "granted"; note: string | null } | { kind: "denied"; reason: string };

export interface Powers {
  tools?: string[];
  excludeTools: string[];
  mcp: Ambient;
  ambientExtensions: Ambient;
  extensions?: string[];
  ambientSkills: Ambient;
  contextFiles: Ambient;
  projectTrusted?: boolean;
}

export interface Launch {
  cwd: string;
  session: string | null;
  model: { id?: string; thinking?: Thinking };
  powers: Powers;
  setup: Setup;
  env: Record<string, string>;
}

/** The part of pi's RPC mode that muster uses. */
export type SessionCommand =
  | { type: "get_state" | "get_available_models" | "abort" }
  | { type: "prompt"; id?: string; message: string; streamingBehavior?: "steer" }
  | { type: "set_model"; provider: string; modelId: string }
  | { type: "set_thinking_level"; level: Thinking };

export type PoolCommand =
  | SessionCommand
  | { type: "extension_ui_response"; id: string; value?: string }
  | { type: "ping" }
  | { type: "warm"; cwd: string }
  | ({ type: "open" } & Launch)
  | { type: "close" };

/** How a pooled child ends. One that is declined or evicted can go on in a process of its own. */
export type Ending = "muster_closed" | "muster_declined" | "muster_died" | "muster_evicted";

/** The title of the dialog that carries a request. */
export const ASK_TITLE = "muster:ask";

/** The command after which no request to a model may leave. */
export const HALT_COMMAND = "muster-halt";
