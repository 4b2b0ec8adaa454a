/** Puts the cards and the widget on pi's screen. */

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Box } from "@earendil-works/pi-tui";
import type { Conversation } from "../conversation.ts";
import type { Details, Tool } from "../tool.ts";
import { NEWS_TYPE } from "../wake.ts";
import { callHeading, card } from "./card.ts";
import { painter, view } from "./format.ts";
import { showWidget } from "./widget.ts";

/** Returns the tool's renderers. */
export function showRuns(pi: ExtensionAPI, conversation: Conversation): Partial<Tool> {
  showWidget(pi, conversation);
  pi.registerMessageRenderer<Details>(NEWS_TYPE, ({ content, details }, { expanded }, theme) => {
    const [box, paint] = [new Box(1, 0), painter(theme)];
    const about = details?.rows?.flatMap((row) => (row.depth === 0 ? [row.name] : [])).join("; ") ?? "";
    box.addChild(view(() => [`${paint("toolTitle", "subagent")} ${paint("accent", "news")} ${paint("dim", about)}`]));
    box.addChild(card(details, typeof content === "string" ? content : "", { expanded, paint }));
    return box;
  });
  return {
    // pi's own frame has a coloured background.
    renderShell: process.env.NO_COLOR ? "self" : "default",
    renderCall: (written, theme) => callHeading((written ?? {}) as Record<string, unknown>, painter(theme)),
    renderResult({ content, details }, { expanded, isPartial }, theme, { args }) {
      const [[first], paint] = [content, painter(theme)];
      // The widget follows a run in the background. A card would stay as it was when its call returned.
      const isReport = ["status", "wait"].includes(String((args as { action?: unknown } | undefined)?.action));
      if (!isPartial && !isReport && details?.state === "running" && details.rows?.[0]?.state !== "asking")
        return view(() => [paint("muted", `Run ${details.runId} goes on in the background. /subagents shows it.`)]);
      return card(details, first?.type === "text" ? first.text : "", { expanded, paint });
    },
  };
}
