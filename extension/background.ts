/** Lets a person stop waiting for a foreground run, and tells them of the runs that they leave behind. */

import type { ExtensionAPI, SessionShutdownEvent } from "@earendil-works/pi-coding-agent";
import { errorText } from "./connection.ts";
import type { Conversation } from "./conversation.ts";
import type { Row } from "./generated/protocol.ts";

export const BACKGROUND_KEY = "ctrl+alt+b";

const RUNS_REMEMBERED = 200;

/** Each session loads the extension anew, so what it leaves to the next is kept in the process. */
const LEFT = Symbol.for("muster.leftBehind");
const shared = globalThis as { [LEFT]?: { note: string; runIds: string[] } };
const left = shared[LEFT] ?? { note: "", runIds: [] };
shared[LEFT] = left;

export async function sendToBackground(conversation: Conversation): Promise<string> {
  const ids = await conversation.sendToBackground();
  return ids.length > 0 ? `Run ${ids.join(", ")} goes on in the background.` : "No run is in the foreground.";
}

export function offerBackground(pi: ExtensionAPI, conversation: Conversation): void {
  pi.registerShortcut(BACKGROUND_KEY, {
    description: "Send the foreground subagent runs to the background",
    handler: (ctx) =>
      sendToBackground(conversation).then(
        (text) => ctx.ui.notify(text),
        (error) => ctx.ui.notify(errorText(error), "error"),
      ),
  });
  pi.on("session_start", (_event, ctx) => {
    if (left.note) ctx.ui.notify(`${left.note}/subagents still shows this folder's runs.`);
    left.note = "";
  });
}

/** Ends the conversation, and says what goes on without it. After a reload, the same one takes its runs up again. */
export async function leave(
  conversation: Conversation,
  reason: SessionShutdownEvent["reason"],
  isHeadless: boolean,
): Promise<void> {
  const isLast = isHeadless || reason === "quit";
  const ofEarlier = isLast ? await stillRunning(conversation).catch(() => "") : "";
  const open = conversation.runs.open.map((run) => run.id);
  const text = await conversation.close();
  if (isLast) process.stderr.write(text + ofEarlier);
  else if (reason !== "reload") {
    left.note = text;
    left.runIds = [...left.runIds, ...open].slice(-RUNS_REMEMBERED);
  }
}

/** A line for each run of this pi's earlier conversations that is still under way. */
async function stillRunning({ runs, server }: Conversation): Promise<string> {
  const runIds = left.runIds.filter((id) => !runs.open.some((run) => run.id === id));
  const { rows } = runIds.length > 0 ? await server.connection.call("run.rows", { runIds }) : { rows: [] };
  const line = ({ runId, state, name }: Row) =>
    `muster: run ${runId} is still ${state}. Get its result: muster wait ${runId}\n  ${name}\n`;
  return rows
    .filter((row) => row.depth === 0 && row.live)
    .map(line)
    .join("");
}
