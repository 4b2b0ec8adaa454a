/** `/subagents`: this folder's runs as a tree, the chosen row's live transcript, and keys to act on it. */

import type { ExtensionContext, ThemeColor } from "@earendil-works/pi-coding-agent";
import {
  type Component,
  decodeKittyPrintable,
  Input,
  matchesKey,
  type TUI,
  visibleWidth,
} from "@earendil-works/pi-tui";
import { errorText } from "../../connection.ts";
import type { Conversation } from "../../conversation.ts";
import { OFFERS } from "../../generated/constants.ts";
import type { Row, TranscriptEntry } from "../../generated/protocol.ts";
import { around, clip, type Paint, painter, tokens, wrap } from "../format.ts";
import { needsSomebody, table } from "../rows.ts";
import { diffColor, entryLines } from "../transcript.ts";
import { type Offer, type Order, offersOf, perform } from "./actions.ts";
import { Source } from "./source.ts";

const REFRESH_MS = 400;
/** From this width on, the pane is beside the tree. */
const SIDE_BY_SIDE = 180;

/** Opens it at `first`; or else at a child that needs somebody, or at this conversation's latest run. */
export async function inspect(ctx: ExtensionContext, conversation: Conversation, first?: Row): Promise<void> {
  const latest = conversation.runs.own.at(-1);
  const source = new Source(conversation, ctx.cwd, first ?? (latest && { runId: latest.id }));
  try {
    await source.refresh();
  } catch (error) {
    return ctx.ui.notify(errorText(error), "error");
  }
  if (source.rows.length === 0) return ctx.ui.notify("This folder has no runs yet. Start one with /run AGENT TASK.");
  if (!first) source.choose(source.rows.find((row) => row.step && needsSomebody(row)));
  await ctx.ui.custom<void>(
    (tui, theme, _keys, close) => new Inspector({ ctx, conversation, source, tui, paint: painter(theme), close }),
    { overlay: true, overlayOptions: { width: "100%", maxHeight: "100%", anchor: "top-left" } },
  );
}

interface Setting {
  ctx: ExtensionContext;
  conversation: Conversation;
  source: Source;
  tui: TUI;
  paint: Paint;
  close(): void;
}

class Inspector implements Component {
  focused = false;
  readonly #setting: Setting;
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;
  #diff: string[] | undefined;
  #expanded = false;
  /** Lines away from where the pane starts: a transcript's end, or a diff's top. */
  #scroll = 0;
  #asking: { offer: Offer; row: Row; input: Input } | undefined;
  #notice: { text: string; color: ThemeColor } | undefined;
  /** Finished entries never change, so each is drawn once for a layout. */
  #drawn = { layout: "", lines: new WeakMap<TranscriptEntry, string[]>() };

  constructor(setting: Setting) {
    this.#setting = setting;
    void this.#refresh();
  }

  dispose(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
  }

  invalidate(): void {
    this.#drawn.layout = "";
  }

  async #refresh(): Promise<void> {
    await this.#setting.source.refresh().catch((error) => this.#fail(error));
    clearTimeout(this.#timer);
    if (!this.#isClosed) this.#timer = setTimeout(() => void this.#refresh(), REFRESH_MS).unref();
    this.#setting.tui.requestRender();
  }

  #fail(error: unknown): void {
    this.#notice = { text: errorText(error), color: "error" };
  }

  handleInput(data: string): void {
    this.#notice = undefined;
    if (this.#asking) this.#answer(this.#asking, data);
    else this.#command(data);
    this.#setting.tui.requestRender();
  }

  #command(data: string): void {
    const { source, tui, close } = this.#setting;
    const key = decodeKittyPrintable(data) ?? data;
    const lines = key === "k" || matchesKey(data, "up") ? -1 : key === "j" || matchesKey(data, "down") ? 1 : 0;
    const pages = matchesKey(data, "pageUp") ? -1 : matchesKey(data, "pageDown") ? 1 : 0;
    const distance = lines + pages * Math.floor(tui.terminal.rows / 3);
    if (key === "q" || matchesKey(data, "escape") || matchesKey(data, "ctrl+c")) {
      if (!this.#diff) close();
      [this.#diff, this.#scroll] = [undefined, 0];
    } else if (this.#diff && distance) this.#scroll = Math.max(0, this.#scroll + distance);
    else if (pages) this.#scroll = Math.max(0, this.#scroll - distance);
    else if (lines) this.#choose(source.rows[source.position + lines]);
    else if (matchesKey(data, "home")) this.#choose(source.rows[0]);
    else if (matchesKey(data, "end")) this.#choose(source.rows.at(-1));
    else if (key === "e" || matchesKey(data, "ctrl+o")) this.#expanded = !this.#expanded;
    else if (source.chosen) this.#takeUp(key, source.chosen);
  }

  #choose(row: Row | undefined): void {
    this.#setting.source.choose(row);
    [this.#diff, this.#scroll] = [undefined, 0];
    void this.#refresh();
  }

  /** Takes up the row's action of this key, if it has one. */
  #takeUp(key: string, row: Row): void {
    const [offer, meant] = [offersOf(row), OFFERS].map((offers) => offers.find((it) => it.key === key));
    if (offer?.asks === "nothing") void this.#perform({ action: offer.action, row, message: "" });
    else if (offer) this.#asking = { offer, row, input: new Input() };
    else if (meant) this.#notice = { text: `Nothing to ${meant.name} here.`, color: "warning" };
  }

  #answer({ offer, row, input }: { offer: Offer; row: Row; input: Input }, data: string): void {
    const cancelled = matchesKey(data, "escape") || matchesKey(data, "ctrl+c");
    if (offer.asks === "message" && !cancelled && !matchesKey(data, "enter")) {
      input.handleInput(data);
      return;
    }
    this.#asking = undefined;
    if (offer.asks === "message" ? !cancelled : matchesKey(data, "y"))
      void this.#perform({ action: offer.action, row, message: input.getValue() });
  }

  async #perform(order: Order): Promise<void> {
    try {
      const outcome = await perform(this.#setting.ctx, this.#setting.conversation, order);
      [this.#diff, this.#scroll] = [
        "diff" in outcome ? outcome.diff.split("\n").filter((line) => !line.startsWith("index ")) : undefined,
        0,
      ];
      if ("notice" in outcome) this.#notice = { text: outcome.notice, color: "success" };
    } catch (error) {
      this.#fail(error);
    }
    await this.#refresh();
  }

  render(width: number): string[] {
    const { tui } = this.#setting;
    const bottom = [this.#rule("", width), ...this.#footer(width)];
    const height = Math.max(4, tui.terminal.rows - bottom.length);
    const filled = (lines: string[]) => Array.from({ length: height }, (_, row) => lines[row] ?? "");
    if (width < SIDE_BY_SIDE) {
      const tree = this.#tree(width, Math.max(4, Math.floor(tui.terminal.rows * 0.35)));
      return [...filled([...tree, ...this.#pane(width, height - tree.length)]), ...bottom].map((it) => clip(it, width));
    }
    const half = Math.floor(width / 2) - 1;
    const [left, right] = [filled(this.#tree(half, height)), this.#pane(width - half - 2, height)];
    const joined = left.map(
      (line, row) => line + " ".repeat(Math.max(0, half + 2 - visibleWidth(line))) + (right[row] ?? ""),
    );
    return [...joined, ...bottom].map((line) => clip(line, width));
  }

  #rule(title: string, width: number): string {
    const { paint } = this.#setting;
    const start = title ? clip(`── ${title} `, width) : "";
    return paint("accent", start) + paint("border", "─".repeat(Math.max(0, width - visibleWidth(start))));
  }

  #pane(width: number, height: number): string[] {
    const { source } = this.#setting;
    const { shown } = source;
    const title = shown && [
      shown.step ? `${shown.step} ${clip(shown.name, 24)}` : shown.runId,
      !source.isOwn(shown) && "started elsewhere",
      ...(this.#diff ? ["diff"] : [shown.model, shown.turns > 0 && `${shown.turns} turns · ${tokens(shown.tokens)}`]),
    ];
    const room = Math.max(1, height - 1);
    const page = this.#diff ? this.#diffPage(this.#diff, width, room) : this.#transcriptPage(width, room);
    return [this.#rule(title?.filter(Boolean).join(" · ") ?? "", width), ...page];
  }

  #tree(width: number, height: number): string[] {
    const { paint, source } = this.#setting;
    const [rows, { chosen }] = [around(source.rows, source.position, height - 1), source];
    const lines = table(rows, 0, width - 2, paint);
    const marked = lines.map((line, index) => `${rows[index] === chosen ? paint("accent", "›") : " "} ${line}`);
    return [this.#rule("Subagents", width), ...marked];
  }

  #diffPage(diff: string[], width: number, height: number): string[] {
    this.#scroll = Math.min(this.#scroll, Math.max(0, diff.length - Math.floor(height / 2)));
    const draw = (line: string) => wrap(line, width).map((part) => this.#setting.paint(diffColor(line), part));
    return diff.slice(this.#scroll, this.#scroll + height).flatMap(draw);
  }

  /** Drawn from the end, and only as far back as can be seen. */
  #transcriptPage(width: number, height: number): string[] {
    const { source, paint } = this.#setting;
    const layout = `${width} ${this.#expanded}`;
    if (this.#drawn.layout !== layout) this.#drawn = { layout, lines: new WeakMap() };
    let lines: string[] = [];
    for (const entry of [...source.pane.entries, ...source.pane.current].reverse()) {
      if (lines.length >= this.#scroll + height) break;
      const drawn = this.#drawn.lines.get(entry) ?? entryLines(entry, { width, expanded: this.#expanded, paint });
      this.#drawn.lines.set(entry, drawn);
      lines = drawn.concat(lines);
    }
    this.#scroll = Math.min(this.#scroll, Math.max(0, lines.length - height));
    return lines.slice(Math.max(0, lines.length - height - this.#scroll));
  }

  #footer(width: number): string[] {
    const { paint, source } = this.#setting;
    if (this.#asking) {
      const { offer, row, input } = this.#asking;
      const question = `${offer.question} ${row.step ? clip(row.name, 40) : "the whole run"}`;
      if (offer.asks === "consent") return [paint("warning", `${question}? y/n`)];
      input.focused = this.focused;
      return [paint("accent", `${question} (Enter sends, Esc cancels)`), ...input.render(width)];
    }
    const { text, color } = this.#notice ?? { text: "", color: "dim" };
    const notice = text ? wrap(text, width).slice(0, 4) : [];
    const offers = offersOf(source.chosen).filter(({ action }) => !this.#diff || action === "apply");
    const others = this.#diff
      ? ["↑↓ scroll", "q back"]
      : [`e ${this.#expanded ? "fold" : "expand"}`, "PgUp scroll", "q close"];
    const hints = [...offers.map(({ key, name }) => `${key} ${name}`), ...others].join(" · ");
    return [...notice.map((line) => paint(color, line)), ...wrap(hints, width).map((line) => paint("dim", line))];
  }
}
