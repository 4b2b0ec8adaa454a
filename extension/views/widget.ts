/** The lines below the editor: the runs under way and, after ↓, their running children to choose from. */

import { CustomEditor, type ExtensionAPI, type ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Component, isKeyRelease, matchesKey, type TUI } from "@earendil-works/pi-tui";
import { BACKGROUND_KEY } from "../background.ts";
import type { Conversation } from "../conversation.ts";
import type { Row } from "../generated/protocol.ts";
import { around, type Paint, painter, view } from "./format.ts";
import { inspect } from "./inspector/index.ts";
import { placeOf } from "./inspector/source.ts";
import { needsSomebody, runLine, table } from "./rows.ts";

const WIDGET = "muster";
const RUNS_SHOWN = 4;
const CHILDREN_SHOWN = 8;
const CLOCK_MS = 1000;

export function showWidget(pi: ExtensionAPI, conversation: Conversation): void {
  let widget: Widget | undefined;
  pi.on("session_start", (_event, ctx) => {
    if (ctx.mode === "tui") widget = new Widget(ctx, conversation);
  });
  pi.on("session_shutdown", () => widget?.dispose());
}

class Widget {
  readonly #ctx: ExtensionContext;
  readonly #conversation: Conversation;
  readonly #stopListening: (() => void)[];
  #tui: TUI | undefined;
  #clock: NodeJS.Timeout | undefined;
  /** Set while the arrow keys are among the children. */
  #chosen: string | undefined;

  constructor(ctx: ExtensionContext, conversation: Conversation) {
    this.#ctx = ctx;
    this.#conversation = conversation;
    this.#stopListening = [
      conversation.runs.onChange(() => this.#show()),
      ctx.ui.onTerminalInput((data) => (this.#takes(data) ? { consume: true } : undefined)),
    ];
  }

  dispose(): void {
    for (const stop of this.#stopListening) stop();
    clearTimeout(this.#clock);
  }

  #underWay() {
    return this.#conversation.runs.open.filter((run) => run.underWay);
  }

  /** Each run's running children, or the run itself while it has none. */
  #choices(): Row[] {
    return this.#underWay().flatMap(({ rows }) => {
      const children = rows.filter((row) => row.step && row.live);
      return children.length > 0 ? children : rows.slice(0, 1);
    });
  }

  #position(choices: Row[]): number {
    return Math.max(0, choices.map(placeOf).indexOf(this.#chosen ?? ""));
  }

  #show(): void {
    clearTimeout(this.#clock);
    if (this.#underWay().length === 0) {
      this.#chosen = undefined;
      this.#ctx.ui.setWidget(WIDGET, undefined);
      return;
    }
    this.#ctx.ui.setWidget(
      WIDGET,
      (tui, theme) => {
        this.#tui = tui;
        return view((width) => (this.#chosen ? this.#children(width, painter(theme)) : this.#runs(painter(theme))));
      },
      { placement: "belowEditor" },
    );
    // Times move on while a child is silent.
    this.#clock = setTimeout(() => this.#conversation.runs.changed(), CLOCK_MS).unref();
  }

  #runs(paint: Paint): string[] {
    const underWay = this.#underWay();
    // The others are on the card of the call that waits for them.
    const unseen = underWay.filter((run) => run.cards === 0);
    const lines = unseen.slice(-RUNS_SHOWN).flatMap(({ rows: [own, ...children] }) => {
      const asking = children.find(needsSomebody);
      const line = own ? [` ${runLine(own, paint)} ${paint("muted", "·")} ${own.name}`] : [];
      return asking ? [...line, paint("warning", `   ${asking.symbol} ${asking.name} ${asking.note}`)] : line;
    });
    const hints = [
      unseen.length > 0 && `${unseen.length} in the background`,
      "↓ to watch and steer",
      underWay.some((run) => !run.account?.background) && `${BACKGROUND_KEY} to stop waiting`,
    ];
    return [...lines, paint("dim", ` ${hints.filter(Boolean).join(" · ")}`)];
  }

  #children(width: number, paint: Paint): string[] {
    const choices = this.#choices();
    const position = this.#position(choices);
    const lines = table(choices, 1, width - 3, paint).map(
      (line, index) => ` ${index === position ? paint("accent", "›") : " "} ${line}`,
    );
    return [...around(lines, position, CHILDREN_SHOWN), paint("dim", " ↑↓ choose · Enter opens · Esc back")];
  }

  /** Whether a key is for the children. Any other goes back to the editor, and is typed there. */
  #takes(data: string): boolean {
    if (isKeyRelease(data) || !(this.#chosen || matchesKey(data, "down"))) return false;
    const choices = this.#isAtEmptyEditor() ? this.#choices() : [];
    const position = this.#chosen ? this.#position(choices) : -1;
    const key = (["down", "up", "enter", "escape"] as const).find((name) => matchesKey(data, name));
    const next = key === "down" ? (choices[position + 1] ?? choices[position]) : key === "up" && choices[position - 1];
    this.#chosen = next ? placeOf(next) : undefined;
    if (key === "enter" && choices[position]) void inspect(this.#ctx, this.#conversation, choices[position]);
    this.#tui?.requestRender();
    return key !== undefined && choices.length > 0;
  }

  #isAtEmptyEditor(): boolean {
    // pi's screens have this method, but their type does not promise it. Without it, the keys stay pi's.
    const focused = (this.#tui as { getFocusedComponent?(): Component | null } | undefined)?.getFocusedComponent?.();
    return focused instanceof CustomEditor && !focused.isShowingAutocomplete() && this.#ctx.ui.getEditorText() === "";
  }
}
