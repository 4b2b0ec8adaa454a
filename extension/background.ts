/** Lets a person stop waiting for a foreground run, and tells them of the runs that they leave behind. */

import type { ExtensionAPI, SessionShutdownEvent } from "@earendil-works/pi-coding-agent";
import { errorText } from "./connection.ts";
import type { Conversation } from "./conversation.ts";

export const BACKGROUND_KEY = "ctrl+alt+b";

/** Each session loads the extension anew, so a note for the next one is kept in the process. */
const NOTE = Symbol.for("muster.leftBehind");
const shared = globalThis as { [NOTE]?: string };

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
    if (shared[NOTE]) ctx.ui.notify(`${shared[NOTE]}/subagents still shows this folder's runs.`);
    shared[NOTE] = undefined;
  });
}

/** After a reload, the same conversation takes its runs up again. */
export function mentionLeftBehind(text: string, reason: SessionShutdownEvent["reason"], isHeadless: boolean): void {
  if (isHeadless || reason === "quit") process.stderr.write(text);
  else if (reason !== "reload") shared[NOTE] = text;
}
