// One pooled child: a session that speaks the part of pi's RPC mode that muster uses.

import { setTimeout } from "node:timers/promises";
import type { AgentSession, AgentSessionEvent, ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import type { Launch, SessionCommand } from "./pool-io.ts";
import { backPressure, flush, send } from "./pool-io.ts";
import { Outdated, whyModelBlocks } from "./pool-limits.ts";
import { describe, environmentWith, type Scope, scopes } from "./pool-scope.ts";
import { createSession, type Shared } from "./pool-session.ts";
import type { Ending } from "./protocol.ts";

const LOG_CHARS = 2000;
/** More than pi's own tools return. The run folds it further. */
const RESULT_END_CHARS = 64_000;
const RESULT_BLOCKS = 32;
const FAILURE_LIMIT_MS = 2000;

export class PooledChild implements Scope {
  readonly cwd: string;
  readonly env: NodeJS.ProcessEnv;
  readonly marks: Record<string, string>;
  readonly #tag: number;
  readonly #shared: Shared;
  readonly #forget: () => void;
  readonly #dialogs = new Map<string, (value?: string) => void>();
  #dialogCount = 0;
  #phase: "opening" | "open" | "closing" | "failing" | "ended" = "opening";
  /** Dropped at the end: a pooled socket or a stray timer can keep this scope alive long after. */
  #session: AgentSession | undefined;
  readonly #opened: Promise<void>;
  #ended: Promise<void> | undefined;

  constructor(tag: number, launch: Launch, shared: Shared, forget: () => void) {
    this.cwd = launch.cwd;
    this.env = environmentWith(launch.env);
    this.marks = Object.fromEntries(Object.entries(launch.env).filter(([name]) => name.startsWith("MUSTER_")));
    this.#tag = tag;
    this.#shared = shared;
    this.#forget = forget;
    this.#opened = scopes.run(this, () => this.#open(launch));
  }

  obey(command: SessionCommand): void {
    const id = "id" in command ? command.id : undefined;
    const respond = (result: object): void => this.#send({ type: "response", id, command: command.type, ...result });
    scopes.run(this, async () => {
      await this.#opened;
      if (this.#phase !== "open" || !this.#session) return;
      try {
        await this.#perform(this.#session, command, (data) => respond({ success: true, data }));
      } catch (error) {
        if (this.#phase === "open") respond({ success: false, error: describe(error) });
      }
    });
  }

  answer(id: string, value?: string): void {
    this.#dialogs.get(id)?.(value);
  }

  log(text: string): void {
    for (const line of text.split("\n").filter(Boolean))
      this.#send({ type: "muster_log", text: line.slice(0, LOG_CHARS) });
  }

  warn(text: string): void {
    this.#send({ type: "muster_warning", text: text.slice(0, LOG_CHARS) });
  }

  /** Resolves once it has ended, for whatever reason. */
  async close(): Promise<void> {
    this.end("muster_closed");
    await this.#ended;
  }

  end(ending: Ending, reason = ""): void {
    if (this.#phase !== "opening" && this.#phase !== "open") return;
    const asked = ending === "muster_closed";
    const type = this.#phase === "opening" && !asked && ending !== "muster_outdated" ? "muster_declined" : ending;
    this.#phase = asked ? "closing" : "failing";
    this.#ended = scopes.run(this, async () => {
      const shutDown = this.#shutDown().catch((error: unknown) => this.log(describe(error)));
      // The supervisor times a close itself, but does not yet know of a failure.
      await (asked ? shutDown : Promise.race([shutDown, setTimeout(FAILURE_LIMIT_MS)]));
      this.#send({ type, text: reason.slice(0, LOG_CHARS) });
      this.#phase = "ended";
      this.#session = undefined;
      this.#forget();
    });
  }

  async #open(launch: Launch): Promise<void> {
    try {
      const session = await createSession(launch, this.#shared, this);
      this.#session = session;
      session.subscribe((event) => {
        // The run would take this for the child's own end, and miss the failure that follows.
        if (event.type === "agent_settled" && this.#phase === "failing") return;
        this.#send(essentials(event));
        // What was paid for must be on its way before a tool gets the chance to kill the host.
        if (event.type === "message_end" && event.message.role === "assistant") flush();
      });
      session.agent.subscribe(backPressure);
      await session.bindExtensions({
        mode: "rpc",
        uiContext: this.#ui(),
        shutdownHandler: () =>
          void session.waitForIdle().then(() => this.end("muster_died", "an extension shut the session down")),
        onError: ({ extensionPath, error }) => this.#send({ type: "extension_error", extensionPath, error }),
      });
      if (this.#phase === "opening") this.#phase = "open";
    } catch (error) {
      this.end(error instanceof Outdated ? "muster_outdated" : "muster_declined", describe(error));
    }
  }

  async #shutDown(): Promise<void> {
    for (const cancel of this.#dialogs.values()) cancel();
    if (this.#session) silence(this.#session);
    await this.#opened;
    const session = this.#session;
    if (!session) return;
    silence(session);
    this.#shared.models.release(session.modelRuntime);
    await session.waitForIdle();
    await session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" });
    session.dispose();
    // Again, since an extension may have called a model while it shut down.
    this.#shared.models.release(session.modelRuntime);
  }

  async #perform(session: AgentSession, command: SessionCommand, succeed: (data?: object) => void): Promise<void> {
    switch (command.type) {
      case "get_state":
        return succeed({ model: session.model });
      case "get_available_models":
        return succeed({ models: this.#shared.models.available(session.modelRuntime) });
      case "prompt":
        return session.prompt(command.message, {
          source: "rpc",
          ...(command.streamingBehavior && { streamingBehavior: command.streamingBehavior }),
          preflightResult: (disposition) => succeed({ disposition }),
        });
      case "abort":
        await session.abort();
        return succeed();
      case "set_model": {
        const { provider, modelId } = command;
        const model = session.modelRuntime
          .getAvailableSnapshot()
          .find((m) => m.provider === provider && m.id === modelId);
        if (!model) throw new Error(`Model not found: ${provider}/${modelId}`);
        const obstacle = whyModelBlocks(model, session.modelRuntime);
        if (obstacle) return this.end("muster_evicted", obstacle);
        await session.setModel(model);
        return succeed(model);
      }
      case "set_thinking_level":
        session.setThinkingLevel(command.level);
        return succeed();
    }
  }

  /** The host's own interface, without whatever would write to the host's stdout. */
  #ui(): ExtensionUIContext {
    const ignore = (): void => undefined;
    return {
      ...this.#shared.ui,
      notify: ignore,
      setStatus: ignore,
      setWidget: ignore,
      setTitle: ignore,
      setEditorText: ignore,
      input: (title, placeholder, options) => this.#input(title, placeholder, options?.signal),
    };
  }

  #input(title: string, placeholder?: string, signal?: AbortSignal): Promise<string | undefined> {
    if (signal?.aborted || this.#phase !== "open") return Promise.resolve(undefined);
    const id = String(++this.#dialogCount);
    return new Promise((resolve) => {
      const cancel = (): void => this.answer(id);
      this.#dialogs.set(id, (value) => {
        this.#dialogs.delete(id);
        signal?.removeEventListener("abort", cancel);
        resolve(value);
      });
      signal?.addEventListener("abort", cancel);
      this.#send({ type: "extension_ui_request", id, method: "input", title, placeholder });
    });
  }

  #send(message: object | undefined): void {
    if (message && this.#phase !== "ended") send(this.#tag, message);
  }
}

/** A process would be gone by now. A session can still start a turn, from a slow hook or a timer. */
function silence(session: AgentSession): void {
  session.agent.streamFunction = () => {
    throw new Error("this child has ended");
  };
  void session.abort();
}

/** The event as pi's RPC mode writes it, less everything that muster would skip. */
function essentials(event: AgentSessionEvent): object | undefined {
  const { type } = event;
  switch (event.type) {
    case "message_update": {
      const update = event.assistantMessageEvent;
      const delta = update.type === "text_delta" ? update.delta : undefined;
      return update.type.endsWith("_end") ? undefined : { type, assistantMessageEvent: { type: update.type, delta } };
    }
    case "message_end": {
      const { message } = event;
      if (message.role === "assistant" || message.role === "user") return event;
      return message.role === "toolResult" && message.usage
        ? { type, message: { role: message.role, usage: message.usage } }
        : undefined;
    }
    case "tool_execution_update": {
      const text: unknown = event.partialResult?.content?.at?.(-1)?.text;
      const content = typeof text === "string" && text ? [{ type: "text", text: text.slice(-LOG_CHARS) }] : undefined;
      return content && { type, toolCallId: event.toolCallId, partialResult: { content } };
    }
    case "tool_execution_end":
      return { type, toolCallId: event.toolCallId, isError: event.isError, result: shownResult(event.result) };
    case "entry_appended":
      return event.entry.type === "usage" ? event : undefined;
    case "turn_start":
    case "agent_settled":
    case "tool_execution_start":
    case "compaction_start":
    case "compaction_end":
    case "auto_retry_start":
    case "summarization_retry_scheduled":
      return event;
    default:
      return undefined;
  }
}

/** What a transcript shows of a tool's result: its text and an edit's patch. An extension's tool can return anything. */
function shownResult(result: { content?: unknown; details?: { patch?: unknown } } | undefined): object {
  const ends = (text: unknown) => {
    if (typeof text !== "string") return undefined;
    return text.length > 2 * RESULT_END_CHARS
      ? `${text.slice(0, RESULT_END_CHARS)}\n…\n${text.slice(-RESULT_END_CHARS)}`
      : text;
  };
  const blocks: ({ type?: unknown; text?: unknown } | null)[] = Array.isArray(result?.content) ? result.content : [];
  const content = blocks.slice(0, RESULT_BLOCKS).map((block) => ({ type: ends(block?.type), text: ends(block?.text) }));
  return { content, details: { patch: ends(result?.details?.patch) } };
}
