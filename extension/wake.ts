/** Tells the parent of the runs that no tool call waits for: each piece of news once, and together if it can be. */

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { hasEnded } from "./follower.ts";
import type { Run, Runs } from "./runs.ts";
import { details, reports } from "./tool.ts";

export const NEWS_TYPE = "muster-news";

const BATCH_MS = 500;
const PREFACE = "News of your subagents. This is not a message from the user.";

/**
 * News is handed to pi only at moments when pi takes it at once: while idle, or between two turns. In pi's queue,
 * an abort or an exit could drop it after it had been noted as heard.
 */
export function wakeParent(pi: ExtensionAPI, runs: Runs): void {
  let timer: NodeJS.Timeout | undefined;
  let idle: (() => boolean) | undefined;
  const untold = () => runs.open.filter((run) => run.waiters === 0 && runs.unheard(run).length > 0);

  const deliver = () => {
    const about = untold();
    if (about.length === 0) return;
    const content = `${PREFACE}\n\n${reports(about)}`;
    for (const run of about) runs.charge(run, runs.tell(run));
    pi.sendMessage({ customType: NEWS_TYPE, content, display: true, details: details(about) }, { triggerTurn: true });
    runs.changed();
  };

  const deliverSoon = () => {
    if (!idle || untold().length === 0) return;
    timer ??= setTimeout(() => {
      timer = undefined;
      if (idle?.()) deliver();
      else deliverSoon();
    }, BATCH_MS);
  };

  runs.onChange(deliverSoon);
  pi.on("session_start", (_event, ctx) => {
    // A headless pi that is idle is about to exit.
    if (!isHeadless(ctx)) idle = () => ctx.isIdle();
    deliverSoon();
  });
  pi.on("turn_end", ({ message }, ctx) => {
    const failed = message.role === "assistant" && ["error", "aborted"].includes(message.stopReason);
    if (!failed && !ctx.signal?.aborted) deliver();
  });
  pi.on("session_shutdown", () => {
    idle = undefined;
    clearTimeout(timer);
  });
}

export function isHeadless(ctx: ExtensionContext): boolean {
  return ctx.mode !== "tui" && ctx.mode !== "rpc";
}

/** For whoever started a headless pi that leaves this run behind. */
export function partingNote({ id, report, account }: Run): string {
  if (!report || !hasEnded(report)) return `muster: run ${id} is still running. Get its result: muster wait ${id}\n`;
  const [purpose, command] = account?.background ? ["Get its result", "wait"] : ["Continue it", "resume"];
  return `muster: run ${id} is ${report.run.state}. ${purpose}: muster ${command} ${id}\n`;
}
