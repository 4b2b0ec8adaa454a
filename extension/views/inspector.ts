/** `/subagents`: the tree of this conversation's runs, the chosen child's live transcript, and keys to act on it. */

import { open } from "node:fs/promises";
import { join } from "node:path";
import type { ExtensionContext, ThemeColor } from "@earendil-works/pi-coding-agent";
import {
  type Component,
  decodeKittyPrintable,
  Input,
  matchesKey,
  type TUI,
  visibleWidth,
} from "@earendil-works/pi-tui";
import { errorText } from "../connection.ts";
import type { Conversation } from "../conversation.ts";
import type { Document, StepRow } from "../generated/protocol.ts";
import { clip, oneLine, type Paint, painter, wrap } from "./format.ts";
import { childLines, children, runLine, wantsAttention } from "./rows.ts";

const RUNS_SHOWN = 30;
const TRANSCRIPT_BYTES = 32 << 10;
const REFRESH_MS = 300;
const HINTS = "↑↓ choose · s steer · r reply · x stop · c resume · d diff · a apply · PgUp/PgDn scroll · q close";

/** Each key is a call of the tool, so a person and the model can do the same things. */
interface Action {
  action: string;
  only?: "complete";
  /** Asks for a message first. */
  prompt?: string;
  /** Asks for a `y` first. */
  confirm?: string;
}

const ACTIONS: Record<string, Action | undefined> = {
  s: { action: "steer", prompt: "Steer" },
  r: { action: "reply", prompt: "Reply to" },
  c: { action: "resume", prompt: "Resume, with a message or none," },
  x: { action: "stop", confirm: "Stop" },
  a: { action: "apply", only: "complete", confirm: "Apply the complete work of" },
  d: { action: "diff" },
};

/** A line of the tree: a run, or one of its children. */
interface Place {
  run: Document;
  step?: StepRow;
}

export async function inspect(ctx: ExtensionContext, conversation: Conversation): Promise<void> {
  await conversation.load(conversation.runs.own.slice(-RUNS_SHOWN).filter((run) => !run.account?.open));
  await ctx.ui.custom<void>(
    (tui, theme, _keys, close) => new Inspector({ ctx, conversation, tui, paint: painter(theme), close }),
    {
      overlay: true,
      overlayOptions: { width: "100%", maxHeight: "100%", anchor: "top-left" },
    },
  );
}

interface Setting {
  ctx: ExtensionContext;
  conversation: Conversation;
  tui: TUI;
  paint: Paint;
  close(): void;
}

class Inspector implements Component {
  focused = false;
  readonly #setting: Setting;
  readonly #timer = setInterval(() => void this.#refresh(), REFRESH_MS).unref();
  #chosen: string | undefined;
  #transcript = "";
  #diff: string | undefined;
  /** Lines away from where the pane starts: a transcript's end, or a diff's top. */
  #scroll = 0;
  #asking: { action: Action; place: Place; input: Input } | undefined;
  #notice: { text: string; color: ThemeColor } | undefined;

  constructor(setting: Setting) {
    this.#setting = setting;
    const places = this.#places();
    this.#choose(places.find(({ step }) => step && wantsAttention(step)) ?? places[0]);
  }

  dispose(): void {
    clearInterval(this.#timer);
  }

  invalidate(): void {}

  /** The newest run first. */
  #documents(): Document[] {
    const latest = this.#setting.conversation.runs.own.slice(-RUNS_SHOWN).reverse();
    return latest.flatMap((run) => run.document ?? []);
  }

  #places(): Place[] {
    return this.#documents().flatMap((run) => [{ run }, ...children(run.steps).map(({ step }) => ({ run, step }))]);
  }

  #position(places: Place[]): number {
    const index = places.findIndex((place) => nameOf(place) === this.#chosen);
    return Math.max(0, index);
  }

  #place(): Place | undefined {
    const places = this.#places();
    return places[this.#position(places)];
  }

  #choose(place: Place | undefined): void {
    if (!place) return;
    this.#chosen = nameOf(place);
    this.#transcript = "";
    this.#diff = undefined;
    this.#scroll = 0;
    void this.#refresh();
  }

  async #refresh(): Promise<void> {
    const [place, chosen] = [this.#place(), this.#chosen];
    const step = place && shownStep(place);
    const text = step ? await readEnd(join(place.run.runDir, "steps", step.id, "transcript.log")) : "";
    if (chosen === this.#chosen) this.#transcript = text;
    this.#setting.tui.requestRender();
  }

  handleInput(data: string): void {
    this.#notice = undefined;
    if (this.#asking) this.#answer(this.#asking, data);
    else this.#command(data);
    this.#setting.tui.requestRender();
  }

  #command(data: string): void {
    const key = decodeKittyPrintable(data) ?? data;
    const [places, place, action] = [this.#places(), this.#place(), ACTIONS[key]];
    const page = Math.floor(this.#setting.tui.terminal.rows / 3) * (this.#diff === undefined ? 1 : -1);
    if (key === "q" || matchesKey(data, "escape") || matchesKey(data, "ctrl+c")) {
      if (this.#diff === undefined) this.#setting.close();
      else this.#choose(place);
    } else if (key === "k" || matchesKey(data, "up")) this.#choose(places[this.#position(places) - 1]);
    else if (key === "j" || matchesKey(data, "down")) this.#choose(places[this.#position(places) + 1]);
    else if (matchesKey(data, "pageUp")) this.#scroll = Math.max(0, this.#scroll + page);
    else if (matchesKey(data, "pageDown")) this.#scroll = Math.max(0, this.#scroll - page);
    else if (place && (action?.prompt || action?.confirm)) this.#asking = { action, place, input: new Input() };
    else if (place && action?.action) void this.#perform(action, place);
  }

  #answer({ action, place, input }: { action: Action; place: Place; input: Input }, data: string): void {
    const cancelled = matchesKey(data, "escape") || matchesKey(data, "ctrl+c");
    if (action.prompt && !cancelled && !matchesKey(data, "enter")) {
      input.handleInput(data);
      return;
    }
    this.#asking = undefined;
    if (action.prompt ? !cancelled : matchesKey(data, "y")) void this.#perform(action, place, input.getValue());
  }

  async #perform({ action, only }: Action, { run, step }: Place, message?: string): Promise<void> {
    const { ctx, conversation } = this.#setting;
    const call = async () =>
      (await conversation.begin(ctx, { action, only, id: run.runId, step: step?.id, message, async: true })).delivery;
    try {
      if (action === "reply" && run.steps.some(({ question }) => question?.approval)) {
        // The tool speaks for a model, and so cannot answer an approval.
        await conversation.server.connection.call("run.reply", { runId: run.runId, text: message ?? "" });
        this.#notice = { text: "Done.", color: "success" };
      } else if (action === "diff") {
        this.#diff = (await call()).text;
        this.#scroll = 0;
      } else {
        const { runs, text } = await call();
        // The text of a call that starts a run is advice for a model.
        this.#notice = { text: (runs.length === 0 && text) || "Done.", color: "success" };
      }
    } catch (error) {
      this.#notice = { text: errorText(error), color: "error" };
    }
    this.#setting.tui.requestRender();
  }

  render(width: number): string[] {
    const { paint, tui } = this.#setting;
    const rule = (title: string) => {
      const start = title ? clip(`── ${title} `, width) : "";
      return paint("accent", start) + paint("border", "─".repeat(Math.max(0, width - visibleWidth(start))));
    };
    const place = this.#place();
    const step = place && shownStep(place);
    const title = this.#diff === undefined ? oneLine(`${step?.id ?? ""} ${step?.label ?? ""}`) : "diff (q goes back)";
    const top = [
      rule("Subagents"),
      ...this.#tree(width, Math.max(3, Math.floor(tui.terminal.rows * 0.35))),
      rule(title),
    ];
    const bottom = [rule(""), ...this.#footer(width)];
    const pane = this.#pane(step, width, Math.max(1, tui.terminal.rows - top.length - bottom.length));
    return [...top, ...pane, ...bottom].map((line) => clip(line, width));
  }

  #tree(width: number, height: number): string[] {
    const { paint } = this.#setting;
    const lines = this.#documents().flatMap((run) => [
      `${runLine(run, paint)} ${paint("dim", `· ${run.runId}`)}`,
      ...childLines(children(run.steps), width - 4, paint).map((line) => `  ${line}`),
    ]);
    const position = this.#position(this.#places());
    const first = Math.max(0, Math.min(position - Math.floor(height / 2), lines.length - height));
    const marked = lines.map((line, index) => `${index === position ? paint("accent", "›") : " "} ${line}`);
    return marked.slice(first, first + height);
  }

  #pane(step: StepRow | undefined, width: number, height: number): string[] {
    const { paint } = this.#setting;
    const notes = [step?.error && `[error] ${step.error}`, step?.question && `[asks] ${step.question.text}`];
    const lines = wrap(this.#diff ?? [this.#transcript.trimEnd(), ...notes].filter(Boolean).join("\n"), width);
    const hidden = Math.max(0, lines.length - height);
    this.#scroll = Math.min(this.#scroll, hidden);
    const first = this.#diff === undefined ? hidden - this.#scroll : this.#scroll;
    const colors: Record<string, ThemeColor> =
      this.#diff === undefined ? { "[": "muted" } : { "+": "toolDiffAdded", "-": "toolDiffRemoved", "@": "accent" };
    return Array.from({ length: height }, (_, row) => {
      const line = lines[first + row] ?? "";
      return paint(colors[line.charAt(0)] ?? "text", line);
    });
  }

  #footer(width: number): string[] {
    const { paint } = this.#setting;
    if (this.#asking) {
      const { action, place, input } = this.#asking;
      const subject = place.step ? oneLine(place.step.label) : "the whole run";
      if (action.confirm) return [paint("warning", `${action.confirm} ${subject}? y/n`)];
      input.focused = this.focused;
      return [paint("accent", `${action.prompt} ${subject} (Enter sends, Esc cancels)`), ...input.render(width)];
    }
    const { text, color } = this.#notice ?? { text: "", color: "dim" };
    const notice = text ? wrap(text, width).slice(0, 4) : [];
    return [...notice.map((line) => paint(color, line)), ...wrap(HINTS, width).map((line) => paint("dim", line))];
  }
}

function nameOf({ run, step }: Place): string {
  return `${run.runId} ${step?.id ?? ""}`;
}

/** For a whole run: the child at work, or else the last that started. */
function shownStep({ run: { steps }, step }: Place): StepRow | undefined {
  return step ?? steps.find(({ status }) => status === "running") ?? steps.findLast(({ startedAt }) => startedAt);
}

/** The last whole lines of a file, which may not exist yet. */
async function readEnd(path: string): Promise<string> {
  const file = await open(path).catch(() => undefined);
  if (!file) return "";
  try {
    const position = Math.max(0, (await file.stat()).size - TRANSCRIPT_BYTES);
    const { buffer, bytesRead } = await file.read({ buffer: Buffer.alloc(TRANSCRIPT_BYTES), position });
    const text = buffer.toString("utf8", 0, bytesRead);
    return position > 0 ? text.slice(text.trimEnd().indexOf("\n") + 1) : text;
  } catch (error) {
    return errorText(error);
  } finally {
    await file.close();
  }
}
