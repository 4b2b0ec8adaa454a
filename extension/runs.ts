/** The runs of one conversation: where each stands, what the parent has heard of it, and what it has paid. */

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Account, bill, loadAccounts, NOTHING, piUsage, saveAccount } from "./account.ts";
import { Follower, hasEnded } from "./follower.ts";
import type { Called, Document, Heading, News, Report, Usage } from "./generated/protocol.ts";
import type { Arguments } from "./parameters.ts";
import { Server } from "./server.ts";

export interface Run {
  id: string;
  /** Absent for another parent's run, which is neither billed nor announced here. */
  account?: Account;
  report?: Report;
  /** Why it is followed no longer. */
  failure?: string;
  follower?: Follower;
  /** Tool calls that wait for it. Its news is theirs to tell. */
  waiters: number;
}

export class Runs {
  readonly server = new Server();
  readonly #pi: ExtensionAPI;
  readonly #runs = new Map<string, Run>();
  readonly #listeners = new Set<() => void>();
  #closed = false;

  constructor(pi: ExtensionAPI) {
    this.#pi = pi;
  }

  /** The oldest first. */
  get own(): Run[] {
    return [...this.#runs.values()].filter((run) => run.account);
  }

  get open(): Run[] {
    return this.own.filter((run) => run.account?.open);
  }

  /** Calls `listener` after each change, until the returned function is called. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  changed(): void {
    for (const listener of [...this.#listeners]) listener();
  }

  /** Picks up where this session left off. */
  async restore(ctx: ExtensionContext): Promise<void> {
    for (const account of loadAccounts(ctx)) this.#get(account.runId).account = account;
    await this.load(this.open);
    for (const run of this.open) this.#follow(run, "always");
  }

  /** Reads these runs afresh. One that `muster gc` has removed stays as it was. */
  async load(runs: Run[]): Promise<void> {
    const read = async (run: Run) => {
      const before = run.report;
      const report = await this.server.connection.call("tool.report", { runId: run.id });
      // Its follower may have seen further meanwhile.
      if (run.report === before || hasEnded(report)) run.report = report;
    };
    await Promise.allSettled(runs.map(read));
    this.changed();
  }

  /** Has the server carry out a call of the tool, and follows the runs that come of it. */
  async call(ctx: ExtensionContext, written: Arguments): Promise<Omit<Called, "runs"> & { runs: Run[] }> {
    const connection = await this.server.connect(ctx);
    const own = { all: this.own.map((run) => run.id), open: this.open.map((run) => run.id) };
    const called = await connection.call("tool.call", { arguments: written, own });
    return { ...called, runs: called.runs.map((document) => this.#take(ctx, document, called)) };
  }

  #take(ctx: ExtensionContext, document: Document, { next, spentBefore }: Called): Run {
    const run = this.#get(document.runId);
    if (next === "answer" || next === "report") return run;
    run.report = { run: document, text: `Run ${run.id} is under way.`, news: [] };
    if (next === "foreground" || next === "background") {
      const known = run.account ?? { heard: [], billed: spentBefore };
      const sessionId = ctx.sessionManager.getSessionId();
      run.account = { ...known, runId: run.id, sessionId, background: next === "background", open: true };
      saveAccount(this.#pi, run.account);
    }
    this.#follow(run, next === "foreground" ? "if_needed" : "always");
    return run;
  }

  #get(id: string): Run {
    const run = this.#runs.get(id) ?? { id, waiters: 0 };
    this.#runs.set(id, run);
    return run;
  }

  #follow(run: Run, heading: Heading): void {
    run.follower?.end();
    run.failure = undefined;
    if (this.#closed) return;
    run.follower = new Follower(this.server, run.id, {
      heading,
      onReport: (report) => {
        run.report = report;
        this.changed();
      },
      onFailure: ({ text, gone }) => {
        run.failure = text;
        if (gone && run.account) saveAccount(this.#pi, Object.assign(run.account, { open: false }));
        this.changed();
      },
    });
  }

  unheard({ report, account }: Run): News[] {
    return report?.news.filter((news) => !account?.heard.includes(news.key)) ?? [];
  }

  /** Notes that the parent is being given a run's report, and returns the spend that pi's total still lacks. */
  tell(run: Run): Usage {
    const { account, report } = run;
    if (!account || !report || this.#closed) return NOTHING;
    account.heard.push(...this.unheard(run).map((news) => news.key));
    account.open = !report.news.some((news) => news.kind === "ended");
    const due = bill(account, report.run.usage);
    saveAccount(this.#pi, account);
    return due;
  }

  /** Adds to pi's total what no tool result carries. */
  charge(run: Run, due: Usage): void {
    const usage = piUsage(due);
    if (usage.totalTokens === 0 && due.cost === 0) return;
    this.#pi.appendUsage({ kind: "subagent", provider: "muster", model: "subagents", usage, note: run.id });
  }

  /** Stops the runs that cannot outlive the server, and bills all that is spent. Returns the runs left untold. */
  async close(): Promise<Run[]> {
    this.#closed = true;
    for (const run of this.#runs.values()) run.follower?.end();
    const open = this.open;
    const attached = open.filter(({ account, report }) => !account?.background && report && !hasEnded(report));
    await Promise.allSettled(attached.map((run) => this.server.connection.call("run.stop", { runId: run.id })));
    await this.load(open);
    for (const run of open) {
      if (!run.account || !run.report) continue;
      this.charge(run, bill(run.account, run.report.run.usage));
      saveAccount(this.#pi, run.account);
    }
    this.server.close();
    return open;
  }
}
