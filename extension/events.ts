/** Tells other extensions, on pi's event bus, when this conversation's runs start and end. */

import type { EventBus } from "@earendil-works/pi-coding-agent";
import type { Document } from "./generated/protocol.ts";

export class RunEvents {
  readonly #bus: EventBus;
  /** The runs whose end is still to be told, and since when. An end from before that is not the one that is awaited. */
  readonly #awaited = new Map<string, number>();

  constructor(bus: EventBus) {
    this.#bus = bus;
  }

  /** For a run that has started before this session was loaded. */
  expect(runId: string): void {
    this.#awaited.set(runId, 0);
  }

  /** `askedAt` is when the call that started or resumed it was made. */
  started(run: Document, background: boolean, askedAt: number): void {
    this.#awaited.set(run.runId, askedAt);
    this.#bus.emit("muster:run-started", { runId: run.runId, background, run });
  }

  seen(run: Document): void {
    const since = this.#awaited.get(run.runId);
    if (since === undefined || run.state === "running" || (run.endedAt ?? since) < since) return;
    this.#awaited.delete(run.runId);
    this.#bus.emit("muster:run-ended", { runId: run.runId, state: run.state, success: run.success, run });
  }
}
