/** Carries out a row's action for the person at the inspector. */

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Conversation } from "../../conversation.ts";
import { OFFERS } from "../../generated/constants.ts";
import type { Action, Row } from "../../generated/protocol.ts";

export type Offer = (typeof OFFERS)[number];

export function offersOf(row: Row | undefined): Offer[] {
  return OFFERS.filter(({ action }) => row?.actions.includes(action));
}

export interface Order {
  action: Action;
  row: Row;
  message: string;
}

export type Outcome = { notice: string } | { diff: string };

export async function perform(ctx: ExtensionContext, conversation: Conversation, order: Order): Promise<Outcome> {
  const { action, row, message } = order;
  const { runId, step } = row;
  const connection = await conversation.server.connect(ctx);
  switch (action) {
    case "steer":
      await connection.call("run.steer", { runId, step, text: message });
      return { notice: "The steer is queued." };
    case "reply":
      await connection.call("run.reply", { runId, step, text: message });
      return { notice: "Replied." };
    case "pause":
    case "stop":
      await connection.call(`run.${action}`, { runId, step });
      return { notice: "Done." };
    case "diff": {
      const { steps } = await connection.call("worktree.diff", { runId, step });
      return { diff: steps.map((it) => (it.outcome === "shown" ? it.patch : "")).join("") || "No changes." };
    }
    case "apply": {
      const { delivery } = await conversation.begin(ctx, { action, id: runId, step, only: "complete" });
      return { notice: delivery.text };
    }
    case "resume":
    case "follow_up": {
      const told = message.trim() || action === "follow_up" ? { step, message } : {};
      // This conversation's model is told how its own runs end. It knows nothing of the others.
      const isOwn = conversation.runs.own.some((run) => run.id === runId) && (message.trim() || action === "resume");
      if (isOwn) await conversation.begin(ctx, { action: "resume", id: runId, ...told, async: true });
      else await connection.call("run.resume", { runId, ...told, detach: true });
      return { notice: "Resumed." };
    }
  }
}
