/** What the inspector has read from the server: the rows, and the chosen row's transcript. */

import type { Conversation } from "../../conversation.ts";
import type { Row, TranscriptEntry } from "../../generated/protocol.ts";

const ENTRIES_KEPT = 500;

/** A row's name, which stays the same while other rows come and go. */
export function placeOf({ runId, step }: Row): string {
  return `${runId} ${step ?? ""}`;
}

interface Pane {
  place: string;
  entries: TranscriptEntry[];
  current: TranscriptEntry[];
  after: number;
  /** The row as JSON, if its run had ended when it was read. It is not read again until that changes. */
  endedAs?: string;
}

export class Source {
  rows: Row[] = [];
  pane: Pane = { place: "", entries: [], current: [], after: 0 };
  readonly #conversation: Conversation;
  readonly #cwd: string;
  #chosen: Pick<Row, "runId" | "step"> | undefined;
  #reading: Promise<void> = Promise.resolve();
  #isQueued = false;

  constructor(conversation: Conversation, cwd: string, first: Pick<Row, "runId" | "step"> | undefined) {
    this.#conversation = conversation;
    this.#cwd = cwd;
    this.#chosen = first;
  }

  get position(): number {
    const find = (step: Row["step"]) =>
      this.rows.findIndex((row) => row.runId === this.#chosen?.runId && row.step === step);
    return [find(this.#chosen?.step), find(undefined)].find((index) => index >= 0) ?? 0;
  }

  get chosen(): Row | undefined {
    return this.rows[this.position];
  }

  /** The row whose transcript the pane has. A run with only one step shows that step's. */
  get shown(): Row | undefined {
    const { chosen } = this;
    const [only, ...others] = this.rows.filter((row) => row.runId === chosen?.runId && row.depth === 1);
    return !chosen?.step && only?.startedAt && others.length === 0 ? only : chosen;
  }

  choose(row: Row | undefined): void {
    this.#chosen = row ?? this.#chosen;
  }

  isOwn({ runId }: Row): boolean {
    return this.#conversation.runs.own.some((run) => run.id === runId);
  }

  /** Readings take turns, so that each goes on where the last has ended. At most one waits. */
  refresh(): Promise<void> {
    const read = () => {
      this.#isQueued = false;
      return this.#readRows().then(() => this.#readPane());
    };
    if (!this.#isQueued) this.#reading = this.#reading.then(read, read);
    this.#isQueued = true;
    return this.#reading;
  }

  async #readRows(): Promise<void> {
    const { runs, server } = this.#conversation;
    const scope = { cwd: this.#cwd, runIds: runs.own.map((run) => run.id), unfold: this.#chosen?.runId };
    this.rows = (await server.connection.call("run.rows", scope)).rows;
    this.#chosen ??= this.rows[0];
  }

  async #readPane(): Promise<void> {
    const row = this.shown;
    if (!row) return;
    const pane: Pane =
      this.pane.place === placeOf(row) ? this.pane : { place: placeOf(row), entries: [], current: [], after: 0 };
    if (pane.endedAs === JSON.stringify(row)) return;
    const { entries, current, next, more } = await this.#conversation.server.connection.call("run.transcript", {
      runId: row.runId,
      step: row.step,
      after: pane.after,
      last: ENTRIES_KEPT,
    });
    const isWhole = entries.length === 0 && !this.rows.some(({ runId, live }) => live && runId === row.runId);
    const kept = [...pane.entries, ...entries].slice(-ENTRIES_KEPT);
    this.pane = {
      ...pane,
      entries: kept,
      current: more ? pane.current : current,
      after: next,
      endedAs: isWhole ? JSON.stringify(row) : undefined,
    };
  }
}
