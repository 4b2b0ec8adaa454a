/**
 * The client of the server's `conversation` methods. The server decides what waits, what is told and what is billed.
 * This stores its accounts, and hands them to a new server if it dies.
 */

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { addCharges, loadAccounts, saveAccount } from "./account.ts";
import { type Connection, errorText } from "./connection.ts";
import { RunEvents } from "./events.ts";
import type { Begun, Delivery, Pending } from "./generated/protocol.ts";
import type { Arguments } from "./parameters.ts";
import { isHeadless } from "./program.ts";
import { Retry } from "./retry.ts";
import { type Run, Runs } from "./runs.ts";
import { Server } from "./server.ts";

/** After this many, a tool call gives up. Its run is still followed, and wakes the parent. */
const CALL_RETRIES = 5;

export class Conversation {
  readonly server = new Server();
  readonly runs = new Runs();
  readonly #pi: ExtensionAPI;
  readonly #events: RunEvents;
  /** Each settles once that server has the accounts, and sends its changes. */
  readonly #joined = new WeakMap<Connection, Promise<void>>();
  #sessionId = "";
  #lastCallId = 0;
  #staying = false;
  #closed = false;

  constructor(pi: ExtensionAPI) {
    this.#pi = pi;
    this.#events = new RunEvents(pi.events);
    this.runs.onChange(() => {
      for (const { document } of this.runs.own) if (document) this.#events.seen(document);
    });
  }

  /** Picks up where this session left off. It starts a server only if a run's end is still untold. */
  async restore(ctx: ExtensionContext): Promise<void> {
    for (const account of loadAccounts(ctx)) this.runs.keep(account);
    for (const { id } of this.runs.open) this.#events.expect(id);
    this.#sessionId = ctx.sessionManager.getSessionId();
    if (this.runs.open.length > 0) await this.#join().catch(() => {});
    void this.#stayJoined();
  }

  /** Has the server carry out a call of the tool. It throws if the call is refused. */
  async begin(ctx: ExtensionContext, written: Arguments): Promise<Begun> {
    this.#sessionId = ctx.sessionManager.getSessionId();
    const [, connection] = await Promise.all([this.server.connect(ctx), this.#join()]);
    const updates = isHeadless(ctx) ? "on_request" : "pushed";
    const askedAt = Date.now();
    const begun = await connection.call("conversation.begin", { arguments: written, updates });
    if (begun.delivery.isError) throw new Error(begun.delivery.text);
    for (const { runId, background } of begun.delivery.accounts) {
      const run = begun.delivery.runs.find((it) => it.runId === runId);
      const known = this.runs.get(runId);
      // A lost run has no time of its end, by which its document could be told from one after the resume.
      if (known.document?.state === "lost") known.document = run;
      if (run) this.#events.started(run, background, askedAt);
    }
    this.#store(begun.delivery);
    return begun;
  }

  /** The model's answer to a call that has begun. If the server dies meanwhile, the next one is asked. */
  async finish(pending: Pending, signal: AbortSignal | undefined): Promise<Delivery> {
    for (const retry = new Retry(); ; await retry.pause({ ref: true })) {
      try {
        return this.#store(await this.#finishOn(await this.#join(), pending, signal));
      } catch (cause) {
        if (!this.#closed && retry.failures < CALL_RETRIES) continue;
        throw new Error(`Run ${pending.runIds.join(", ")} cannot be followed just now. ${errorText(cause)}`, { cause });
      }
    }
  }

  async #finishOn(connection: Connection, pending: Pending, signal: AbortSignal | undefined): Promise<Delivery> {
    const callId = ++this.#lastCallId;
    const abort = () => void connection.call("conversation.abort", { callId }).catch(() => {});
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    try {
      return await connection.call("conversation.finish", { callId, pending });
    } finally {
      signal?.removeEventListener("abort", abort);
    }
  }

  /** Ends the waiting of the calls that have runs in the foreground. Returns the IDs of those runs. */
  async sendToBackground(): Promise<string[]> {
    if (this.runs.open.length === 0) return [];
    const delivery = this.#store(await (await this.#join()).call("conversation.background", {}));
    return delivery.accounts.map((account) => account.runId);
  }

  /** A message to wake the parent with. From here on it counts as told, and is paid for. */
  async takeNews(): Promise<Delivery | undefined> {
    const { news } = await (await this.#join()).call("conversation.takeNews", {});
    if (!news) return undefined;
    addCharges(this.#pi, this.#store(news).charges);
    return news;
  }

  /** Reads runs for a view. One that `muster gc` has removed stays as it was. */
  async load(runs: Run[]): Promise<void> {
    const read = async (run: Run) => {
      const before = run.document;
      const document = await this.server.connection.call("run.get", { runId: run.id });
      // A change may have come meanwhile, with a newer document.
      if (run.document === before) run.document = document;
    };
    await Promise.allSettled(runs.map(read));
    this.runs.changed();
  }

  /** Ends the conversation and its server. Returns what to tell the user of the runs that it leaves behind. */
  async close(): Promise<string> {
    try {
      if (this.runs.open.length === 0) return "";
      const parting = this.#store(await (await this.#join()).call("conversation.close", {}));
      addCharges(this.#pi, parting.charges);
      return parting.text;
    } catch (error) {
      return `muster: left unfinished: ${this.runs.open.map((run) => run.id).join(", ")}. ${errorText(error)}\n`;
    } finally {
      this.#closed = true;
      this.server.close();
    }
  }

  #store(delivery: Delivery): Delivery {
    // pi's session is no longer ours to write.
    if (this.#closed) throw new Error("The conversation has ended.");
    for (const account of delivery.accounts) {
      if (this.runs.keep(account)) saveAccount(this.#pi, this.#sessionId, account);
    }
    for (const run of delivery.runs) this.#events.seen(run);
    this.runs.changed();
    void this.#stayJoined();
    return delivery;
  }

  /** A live connection whose server knows the accounts. There is one subscription for all runs, and it ends with it. */
  async #join(): Promise<Connection> {
    if (this.#closed) throw new Error("The conversation has ended.");
    const { connection } = this.server;
    const joined = this.#joined.get(connection) ?? this.#handOver(connection);
    this.#joined.set(connection, joined);
    await joined;
    return connection;
  }

  async #handOver(connection: Connection): Promise<void> {
    try {
      await connection.call("conversation.restore", {
        accounts: this.runs.own.flatMap((run) => run.account ?? []),
        client: { conversationId: this.#sessionId, startedAt: Math.round(performance.timeOrigin * 1000) },
      });
      await connection.subscribe((change) => this.#closed || this.runs.apply(change));
      void connection.ended.then(() => this.#closed || this.runs.disconnect());
    } catch (error) {
      this.#joined.delete(connection);
      throw error;
    }
  }

  /** While a run's end is untold, no failure is final: the parent has been promised a message. */
  async #stayJoined(): Promise<void> {
    if (this.#staying) return;
    this.#staying = true;
    for (const retry = new Retry(); !this.#closed && this.runs.open.length > 0; await retry.pause({ ref: false })) {
      const connection = await this.#join().catch(() => undefined);
      await connection?.ended;
    }
    this.#staying = false;
  }
}
