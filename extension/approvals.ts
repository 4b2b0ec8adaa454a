/** Puts a run's approvals to the person, one dialog at a time. The model is never asked. */

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { errorText } from "./connection.ts";
import type { Conversation } from "./conversation.ts";
import { isHeadless } from "./program.ts";

/** The first is chosen by a bare Enter, which may have been meant for the editor. */
const REPLIES: Record<string, string | undefined> = { "Decide later": undefined, Yes: "yes", No: "no" };

/** A dialog does not scroll, so a longer text goes above it, in the transcript. */
const DIALOG = { lines: 10, characters: 600 };

interface Approval {
  /** It differs each time that a step asks. */
  key: string;
  runId: string;
  step: string;
  text: string;
}

export function askForApprovals(pi: ExtensionAPI, conversation: Conversation): void {
  const { runs } = conversation;
  const asked = new Set<string>();
  let dialog: { key: string; closing: AbortController } | undefined;
  let stopListening: (() => void) | undefined;

  const update = (ctx: ExtensionContext) => {
    const open = openApprovals(conversation);
    // It has been answered elsewhere, or its run has ended.
    if (!open.some(({ key }) => key === dialog?.key)) dialog?.closing.abort();
    const next = open.find(({ key }) => !asked.has(key));
    if (dialog || !next) return;
    asked.add(next.key);
    dialog = { key: next.key, closing: new AbortController() };
    void ask(ctx, conversation, next, dialog.closing.signal).finally(() => {
      dialog = undefined;
      if (stopListening) update(ctx);
    });
  };

  pi.on("session_start", (_event, ctx) => {
    if (isHeadless(ctx)) return;
    stopListening = runs.onChange(() => update(ctx));
    update(ctx);
  });
  pi.on("session_shutdown", () => {
    stopListening?.();
    stopListening = undefined;
    dialog?.closing.abort();
  });
}

function openApprovals({ runs }: Conversation): Approval[] {
  return runs.open.flatMap(({ id: runId, document }) =>
    (document?.steps ?? []).flatMap(({ id: step, question }) =>
      question?.approval ? [{ key: `${runId} ${question.id}`, runId, step, text: question.text }] : [],
    ),
  );
}

async function ask(ctx: ExtensionContext, conversation: Conversation, approval: Approval, signal: AbortSignal) {
  const { runId, step } = approval;
  const { printable } = await import("./views/format.ts");
  try {
    const text = printable(approval.text).trimEnd();
    const fits = ctx.mode !== "tui" || (text.length <= DIALOG.characters && text.split("\n").length <= DIALOG.lines);
    if (!fits) ctx.ui.notify(text, "info");
    const title = `Run ${runId} waits for your approval${fits ? `:\n\n${text}` : " of the text above."}`;
    const reply = REPLIES[(await ctx.ui.select(title, Object.keys(REPLIES), { signal })) ?? ""];
    if (signal.aborted) return;
    // This takes the place of a long text, which would keep the run's card off the screen.
    if (reply && !fits) ctx.ui.notify(`You have answered ${reply} to run ${runId}.`, "info");
    if (reply) await conversation.server.connection.call("run.reply", { runId, step, text: reply });
    else
      ctx.ui.notify(
        `Run ${runId} still waits. Answer in /subagents, or with \`muster reply ${runId} yes\`.`,
        "warning",
      );
  } catch (error) {
    if (!signal.aborted) ctx.ui.notify(printable(errorText(error)), "error");
  }
}
