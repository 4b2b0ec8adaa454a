/** Hands the server's news to pi. */

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Conversation } from "./conversation.ts";
import type { Delivery } from "./generated/protocol.ts";
import { isHeadless } from "./program.ts";
import { details } from "./tool.ts";

export const NEWS_TYPE = "muster-news";

/** How often a busy pi is checked for idleness. News that comes within this time shares a message. */
const IDLE_CHECK_MS = 500;

/**
 * News is handed to pi only at moments when pi takes it at once: while idle, or between two turns. In pi's queue,
 * an abort or an exit could drop it after it had been noted as heard.
 */
export function wakeParent(pi: ExtensionAPI, conversation: Conversation): void {
  const { runs } = conversation;
  let timer: NodeJS.Timeout | undefined;
  let isIdle: (() => boolean) | undefined;
  /** Taken from the server, but the moment passed before it came. It goes out at the next one. */
  let held: Delivery | undefined;
  let taking: Promise<void> | undefined;

  const take = async () => {
    // After a failure the server still has the news, and is asked again at the next moment.
    held = await conversation.takeNews().catch(() => undefined);
    taking = undefined;
  };

  const send = (options: { triggerTurn: boolean }) => {
    if (!held) return;
    pi.sendMessage({ customType: NEWS_TYPE, content: held.text, display: true, details: details(held) }, options);
    held = undefined;
  };

  const deliverIf = async (isMoment: () => boolean) => {
    if (isMoment() && runs.hasNews && !held) taking ??= take();
    await taking;
    if (isMoment()) send({ triggerTurn: true });
    deliverWhenIdle();
  };

  const deliverWhenIdle = () => {
    if (!isIdle || !(runs.hasNews || held)) return;
    timer ??= setTimeout(() => {
      timer = undefined;
      void deliverIf(() => isIdle?.() ?? false);
    }, IDLE_CHECK_MS);
  };

  runs.onChange(deliverWhenIdle);
  pi.on("session_start", (_event, ctx) => {
    // A headless pi that is idle is about to exit.
    if (!isHeadless(ctx)) isIdle = () => ctx.isIdle();
    deliverWhenIdle();
  });
  pi.on("turn_end", async ({ message }, { signal }) => {
    const failed = message.role === "assistant" && ["error", "aborted"].includes(message.stopReason);
    await deliverIf(() => !failed && !signal?.aborted);
  });
  pi.on("session_shutdown", async () => {
    isIdle = undefined;
    clearTimeout(timer);
    await taking;
    send({ triggerTurn: false });
  });
}
