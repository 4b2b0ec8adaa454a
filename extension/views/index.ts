/** Puts the cards and the widget on pi's screen. */

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Box } from "@earendil-works/pi-tui";
import type { Document } from "../generated/protocol.ts";
import type { Runs } from "../runs.ts";
import type { Details, Tool } from "../tool.ts";
import { NEWS_TYPE } from "../wake.ts";
import { callLine, card } from "./card.ts";
import { type Paint, painter, runName, view } from "./format.ts";
import { children, runLine, verdict, wantsAttention } from "./rows.ts";

const WIDGET = "muster";
const WIDGET_RUNS = 4;
const CLOCK_MS = 1000;

/** Returns the tool's renderers. */
export function showRuns(pi: ExtensionAPI, runs: Runs): Partial<Tool> {
  showWidget(pi, runs);
  pi.registerMessageRenderer<Details>(NEWS_TYPE, ({ details }, { expanded }, theme) => {
    const [box, paint] = [new Box(1, 0), painter(theme)];
    box.addChild(view(() => [`${paint("toolTitle", "subagent")} ${paint("accent", "news")}`]));
    box.addChild(card(details, "", { expanded, paint }));
    return box;
  });
  return {
    // pi's own frame has a coloured background.
    renderShell: process.env.NO_COLOR ? "self" : "default",
    renderCall: (written, theme) => callLine((written ?? {}) as Record<string, unknown>, painter(theme)),
    renderResult({ content, details }, { expanded }, theme, { args }) {
      const [first] = content;
      // The widget follows a run in the background. A card would stay as it began.
      const launched = (args as { async?: unknown } | undefined)?.async && details?.state === "running";
      if (launched) return view(() => [painter(theme)("muted", `Started run ${details.runId}. /subagents shows it.`)]);
      return card(details, first?.type === "text" ? first.text : "", { expanded, paint: painter(theme) });
    },
  };
}

function showWidget(pi: ExtensionAPI, runs: Runs): void {
  const underWay = () => runs.open.filter((run) => run.underWay);
  let clock: NodeJS.Timeout | undefined;
  let stopListening: (() => void) | undefined;

  pi.on("session_start", (_event, ctx) => {
    if (ctx.mode !== "tui") return;
    stopListening = runs.onChange(() => {
      const live = underWay();
      const shown = live.flatMap((run) => (run.cards === 0 && run.document ? [run.document] : []));
      if (shown.length === 0) ctx.ui.setWidget(WIDGET, undefined);
      else ctx.ui.setWidget(WIDGET, (_tui, theme) => view(() => widgetLines(shown, painter(theme))));
      // Times move on while a child is silent.
      clearTimeout(clock);
      if (live.length > 0) clock = setTimeout(() => runs.changed(), CLOCK_MS).unref();
    });
  });
  pi.on("session_shutdown", () => {
    stopListening?.();
    clearTimeout(clock);
  });
}

function widgetLines(live: Document[], paint: Paint): string[] {
  const lines = live.slice(-WIDGET_RUNS).flatMap((run) => {
    const asking = children(run.steps).find(({ step }) => wantsAttention(step))?.step;
    const line = ` ${runLine(run, paint)} ${paint("muted", "·")} ${runName(run)}`;
    return asking ? [line, paint("warning", `   ? ${verdict(asking)}`)] : [line];
  });
  return [paint("dim", ` ${live.length} in the background · /subagents to watch and steer`), ...lines];
}
