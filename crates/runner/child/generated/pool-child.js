import { setTimeout } from "node:timers/promises";
import { backPressure, flush, send } from "./pool-io.js";
import { Outdated, whyModelBlocks } from "./pool-limits.js";
import { describe, environmentWith, scopes } from "./pool-scope.js";
import { createSession } from "./pool-session.js";
const LOG_CHARS = 2000;
const RESULT_END_CHARS = 64_000;
const RESULT_BLOCKS = 32;
const FAILURE_LIMIT_MS = 2000;
export class PooledChild {
    cwd;
    env;
    marks;
    #tag;
    #shared;
    #forget;
    #dialogs = new Map();
    #dialogCount = 0;
    #phase = "opening";
    #session;
    #opened;
    #ended;
    constructor(tag, launch, shared, forget) {
        this.cwd = launch.cwd;
        this.env = environmentWith(launch.env);
        this.marks = Object.fromEntries(Object.entries(launch.env).filter(([name]) => name.startsWith("MUSTER_")));
        this.#tag = tag;
        this.#shared = shared;
        this.#forget = forget;
        this.#opened = scopes.run(this, () => this.#open(launch));
    }
    obey(command) {
        const id = "id" in command ? command.id : undefined;
        const respond = (result) => this.#send({ type: "response", id, command: command.type, ...result });
        scopes.run(this, async () => {
            await this.#opened;
            if (this.#phase !== "open" || !this.#session)
                return;
            try {
                await this.#perform(this.#session, command, (data) => respond({ success: true, data }));
            }
            catch (error) {
                if (this.#phase === "open")
                    respond({ success: false, error: describe(error) });
            }
        });
    }
    answer(id, value) {
        this.#dialogs.get(id)?.(value);
    }
    log(text) {
        for (const line of text.split("\n").filter(Boolean))
            this.#send({ type: "muster_log", text: line.slice(0, LOG_CHARS) });
    }
    warn(text) {
        this.#send({ type: "muster_warning", text: text.slice(0, LOG_CHARS) });
    }
    async close() {
        this.end("muster_closed");
        await this.#ended;
    }
    end(ending, reason = "") {
        if (this.#phase !== "opening" && this.#phase !== "open")
            return;
        const asked = ending === "muster_closed";
        const type = this.#phase === "opening" && !asked && ending !== "muster_outdated" ? "muster_declined" : ending;
        this.#phase = asked ? "closing" : "failing";
        this.#ended = scopes.run(this, async () => {
            const shutDown = this.#shutDown().catch((error) => this.log(describe(error)));
            await (asked ? shutDown : Promise.race([shutDown, setTimeout(FAILURE_LIMIT_MS)]));
            this.#send({ type, text: reason.slice(0, LOG_CHARS) });
            this.#phase = "ended";
            this.#session = undefined;
            this.#forget();
        });
    }
    async #open(launch) {
        try {
            const session = await createSession(launch, this.#shared, this);
            this.#session = session;
            session.subscribe((event) => {
                if (event.type === "agent_settled" && this.#phase === "failing")
                    return;
                this.#send(essentials(event));
                if (event.type === "message_end" && event.message.role === "assistant")
                    flush();
            });
            session.agent.subscribe(backPressure);
            await session.bindExtensions({
                mode: "rpc",
                uiContext: this.#ui(),
                shutdownHandler: () => void session.waitForIdle().then(() => this.end("muster_died", "an extension shut the session down")),
                onError: ({ extensionPath, error }) => this.#send({ type: "extension_error", extensionPath, error }),
            });
            if (this.#phase === "opening")
                this.#phase = "open";
        }
        catch (error) {
            this.end(error instanceof Outdated ? "muster_outdated" : "muster_declined", describe(error));
        }
    }
    async #shutDown() {
        for (const cancel of this.#dialogs.values())
            cancel();
        if (this.#session)
            silence(this.#session);
        await this.#opened;
        const session = this.#session;
        if (!session)
            return;
        silence(session);
        this.#shared.models.release(session.modelRuntime);
        await session.waitForIdle();
        await session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" });
        session.dispose();
        this.#shared.models.release(session.modelRuntime);
    }
    async #perform(session, command, succeed) {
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
                if (!model)
                    throw new Error(`Model not found: ${provider}/${modelId}`);
                const obstacle = whyModelBlocks(model, session.modelRuntime);
                if (obstacle)
                    return this.end("muster_evicted", obstacle);
                await session.setModel(model);
                return succeed(model);
            }
            case "set_thinking_level":
                session.setThinkingLevel(command.level);
                return succeed();
        }
    }
    #ui() {
        const ignore = () => undefined;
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
    #input(title, placeholder, signal) {
        if (signal?.aborted || this.#phase !== "open")
            return Promise.resolve(undefined);
        const id = String(++this.#dialogCount);
        return new Promise((resolve) => {
            const cancel = () => this.answer(id);
            this.#dialogs.set(id, (value) => {
                this.#dialogs.delete(id);
                signal?.removeEventListener("abort", cancel);
                resolve(value);
            });
            signal?.addEventListener("abort", cancel);
            this.#send({ type: "extension_ui_request", id, method: "input", title, placeholder });
        });
    }
    #send(message) {
        if (message && this.#phase !== "ended")
            send(this.#tag, message);
    }
}
function silence(session) {
    session.agent.streamFunction = () => {
        throw new Error("this child has ended");
    };
    void session.abort();
}
function essentials(event) {
    const { type } = event;
    switch (event.type) {
        case "message_update": {
            const update = event.assistantMessageEvent;
            const delta = update.type === "text_delta" ? update.delta : undefined;
            return update.type.endsWith("_end") ? undefined : { type, assistantMessageEvent: { type: update.type, delta } };
        }
        case "message_end": {
            const { message } = event;
            if (message.role === "assistant" || message.role === "user")
                return event;
            return message.role === "toolResult" && message.usage
                ? { type, message: { role: message.role, usage: message.usage } }
                : undefined;
        }
        case "tool_execution_update": {
            const text = event.partialResult?.content?.at?.(-1)?.text;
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
function shownResult(result) {
    const ends = (text) => {
        if (typeof text !== "string")
            return undefined;
        return text.length > 2 * RESULT_END_CHARS
            ? `${text.slice(0, RESULT_END_CHARS)}\n…\n${text.slice(-RESULT_END_CHARS)}`
            : text;
    };
    const blocks = Array.isArray(result?.content) ? result.content : [];
    const content = blocks.slice(0, RESULT_BLOCKS).map((block) => ({ type: ends(block?.type), text: ends(block?.text) }));
    return { content, details: { patch: ends(result?.details?.patch) } };
}
