/** Keeps one run's report fresh until the run ends, through the death of a server too. */

import { errorText, RpcError } from "./connection.ts";
import type { Heading, Report } from "./generated/protocol.ts";
import type { Server } from "./server.ts";

const REFRESH_MS = 250;
const RECONNECTS = 5;
/** A server that lasted this long did not fail at starting. */
const STEADY_MS = 10_000;

export interface Observer {
  heading: Heading;
  onReport(report: Report): void;
  /** The run cannot be followed any further. `gone`: nor could it be later. */
  onFailure(failure: { text: string; gone: boolean }): void;
}

export class Follower {
  readonly #server: Server;
  readonly #runId: string;
  readonly #observer: Observer;
  #timer: NodeJS.Timeout | undefined;
  #ended = false;

  constructor(server: Server, runId: string, observer: Observer) {
    this.#server = server;
    this.#runId = runId;
    this.#observer = observer;
    void this.#follow();
  }

  /** Nothing is passed on after this. */
  end(): void {
    this.#ended = true;
    clearTimeout(this.#timer);
  }

  async #follow(): Promise<void> {
    for (let failures = 0; !this.#ended; ) {
      const began = Date.now();
      try {
        const report = await this.#waitForEnd();
        if (!this.#ended) this.#observer.onReport(report);
        this.end();
      } catch (error) {
        failures = Date.now() - began > STEADY_MS ? 1 : failures + 1;
        const gone = error instanceof RpcError;
        if (this.#ended || (!gone && failures <= RECONNECTS)) continue;
        this.end();
        this.#observer.onFailure({ text: `Run ${this.#runId} cannot be followed. ${errorText(error)}`, gone });
      }
    }
  }

  async #waitForEnd(): Promise<Report> {
    const [{ connection }, runId] = [this.#server, this.#runId];
    const subscribed = connection.subscribe({ runId }, () => this.#refreshSoon()).catch(() => undefined);
    try {
      return await connection.call("tool.report", { runId, wait: true, heading: this.#observer.heading });
    } finally {
      void subscribed.then((stopListening) => stopListening?.());
    }
  }

  /** Any number of events make one request per interval. */
  #refreshSoon(): void {
    if (this.#ended) return;
    this.#timer ??= setTimeout(async () => {
      this.#timer = undefined;
      const report = await this.#server.connection.call("tool.report", { runId: this.#runId }).catch(() => undefined);
      // Only the wait knows when the last process is gone, so it alone reports the end.
      if (report && !this.#ended && !hasEnded(report)) this.#observer.onReport(report);
    }, REFRESH_MS);
  }
}

export function hasEnded({ run }: Pick<Report, "run">): boolean {
  return run.state !== "running" && run.state !== "pending";
}
