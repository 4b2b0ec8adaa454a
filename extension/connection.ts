/** One `muster serve` process, and JSON-RPC over its stdio. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { cannotStart } from "./binary.ts";
import type { Protocol } from "./generated/protocol.ts";

export type Methods = Protocol["methods"];
type Listener = (change: Protocol["change"]) => void;

const STDERR_KEPT = 2000;

export function errorText(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

type Message =
  | { id: number | null; result?: unknown; error?: { message: string } }
  | { method: string; params: { result: Protocol["change"] } };

interface Pending {
  resolve(result: unknown): void;
  reject(error: Error): void;
}

export class Connection {
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #pending = new Map<number, Pending>();
  readonly #ended = Promise.withResolvers<void>();
  #listener: Listener | undefined;
  #lastId = 0;
  #partialLine = "";
  #stderr = "";
  #failure: Error | undefined;

  constructor(binary: string) {
    // Detached, a terminal's Ctrl-C reaches only pi. The server then sees its stdin close, and stops its runs in order.
    this.#process = spawn(binary, ["serve"], { detached: true, windowsHide: true });
    this.#process.on("error", (error) => this.#fail(cannotStart(binary, error)));
    this.#process.on("close", (code, signal) => {
      this.#fail(new Error(`muster serve ended (${signal ?? `exit status ${code}`}). ${this.#stderr}`.trim()));
    });
    // A broken pipe is followed by "close", which says more.
    this.#process.stdin.on("error", () => {});
    this.#process.stdout.setEncoding("utf8").on("data", (chunk: string) => this.#read(chunk));
    this.#process.stderr.setEncoding("utf8").on("data", (chunk: string) => {
      this.#stderr = (this.#stderr + chunk).slice(-STDERR_KEPT);
    });
    this.#holdPiWhileBusy();
  }

  get alive(): boolean {
    return this.#failure === undefined;
  }

  /** Settles when the server has ended or failed. */
  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  call<M extends keyof Methods>(method: M, params: Methods[M]["params"]): Promise<Methods[M]["result"]> {
    return new Promise((resolve, reject) => this.#request(method, params, { resolve, reject }));
  }

  /** Passes the conversation's changes to `listener`, for as long as the server lives. */
  async subscribe(listener: Listener): Promise<void> {
    // Set first, since the first change can be in the same chunk as the response.
    this.#listener = listener;
    await this.call("conversation.subscribe", {});
  }

  /** Has the server stop its attached runs and exit. pi does not wait for that. */
  close(): void {
    this.#process.stdin.end();
    this.#holdPiWhileBusy();
  }

  #request(method: string, params: unknown, pending: Pending): void {
    if (this.#failure) {
      pending.reject(this.#failure);
      return;
    }
    const id = ++this.#lastId;
    this.#pending.set(id, pending);
    this.#holdPiWhileBusy();
    this.#process.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
  }

  // Not `readline`, which also splits at U+2028.
  #read(chunk: string): void {
    const lines = chunk.split("\n");
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop() ?? "";
    try {
      for (const line of lines) this.#receive(JSON.parse(line));
    } catch (cause) {
      this.#fail(
        new Error(`${this.#process.spawnfile} does not speak muster's protocol. Check MUSTER_BIN.`, { cause }),
      );
    }
  }

  #receive(message: Message): void {
    if ("method" in message) {
      if (this.#failure) return;
      this.#listener?.(message.params.result);
      return;
    }
    // A line that the server cannot read is answered at once, without its ID.
    const id = message.id ?? this.#lastId;
    const pending = this.#pending.get(id);
    this.#pending.delete(id);
    this.#holdPiWhileBusy();
    if (message.error) pending?.reject(new Error(message.error.message));
    else pending?.resolve(message.result);
  }

  #fail(failure: Error): void {
    this.#failure ??= failure;
    for (const pending of this.#pending.values()) pending.reject(this.#failure);
    this.#pending.clear();
    this.#ended.resolve();
    this.close();
  }

  /** A headless pi exits when nothing holds Node's event loop, so an idle server must not. */
  #holdPiWhileBusy(): void {
    for (const handle of [this.#process, this.#process.stdout as Socket, this.#process.stderr as Socket]) {
      if (this.#pending.size > 0 && !this.#process.stdin.writableEnded) handle.ref();
      else handle.unref();
    }
  }
}
