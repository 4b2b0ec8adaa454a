/** What the extension knows of this conversation's runs: the accounts that it stores, and the documents that it draws. */

import type { Account, Change, Document, Row } from "./generated/protocol.ts";

export interface Run {
  id: string;
  /** Absent for another parent's run. */
  account?: Account;
  document?: Document;
  /** The document as the rows of a view. */
  rows: Row[];
  /** The document in words, or why there is none. */
  text?: string;
  underWay: boolean;
  /** How many tool calls are showing it on their cards. */
  cards: number;
}

export class Runs {
  /** Whether the server has news to wake the parent with. */
  hasNews = false;
  readonly #runs = new Map<string, Run>();
  readonly #listeners = new Set<() => void>();

  /** The oldest first. */
  get own(): Run[] {
    return [...this.#runs.values()].filter((run) => run.account);
  }

  get open(): Run[] {
    return this.own.filter((run) => run.account?.open);
  }

  get(id: string): Run {
    const run = this.#runs.get(id) ?? { id, rows: [], underWay: false, cards: 0 };
    this.#runs.set(id, run);
    return run;
  }

  /** Keeps an account, unless a later revision has overtaken it. Returns whether it did. */
  keep(account: Account): boolean {
    const run = this.get(account.runId);
    if ((account.revision ?? 0) < (run.account?.revision ?? 0)) return false;
    run.account = account;
    return true;
  }

  apply({ runs, hasNews }: Change): void {
    for (const { runId, run, rows, text, underWay } of runs) {
      const known = this.get(runId);
      Object.assign(known, { text, underWay }, run && { document: run, rows });
    }
    this.hasNews = hasNews;
    this.changed();
  }

  /** The server has gone. The next one will say where each run stands. */
  disconnect(): void {
    for (const run of this.#runs.values()) run.underWay = false;
    this.apply({ runs: [], hasNews: false });
  }

  /** Calls `listener` after each change, until the returned function is called. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  changed(): void {
    for (const listener of [...this.#listeners]) listener();
  }
}
