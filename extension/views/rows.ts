/** Lays out the server's rows. What a row says, and what it allows, is decided there. */

import type { ThemeColor } from "@earendil-works/pi-coding-agent";
import { visibleWidth } from "@earendil-works/pi-tui";
import type { Row, Tone, ToolCall } from "../generated/protocol.ts";
import { clip, dollars, duration, type Paint, seconds, tokens } from "./format.ts";

export const TONES: Record<Tone, ThemeColor> = {
  quiet: "dim",
  busy: "accent",
  good: "success",
  warning: "warning",
  bad: "error",
};

/** Figures give way until a row's note has this much room. */
const NOTE_ROOM = 28;
const GAP = "  ";

export function needsSomebody(row: Row): boolean {
  return row.state === "asking" || row.state === "stuck";
}

function elapsed({ startedAt, endedAt, live }: Row): string {
  const end = endedAt ?? (live ? Date.now() : undefined);
  return startedAt && end ? seconds(end - startedAt) : "";
}

/** What it is doing, with how long that has held or will hold; or how it ended. */
function note(row: Row): string {
  const until = row.waitingUntil && new Date(row.waitingUntil).toLocaleTimeString();
  if (until) return row.note.replace("rate-limited", `rate-limited until ${until}`);
  return row.noteSince ? `${seconds(Date.now() - row.noteSince)} ${row.note}` : row.note;
}

/** A run's own row, as the heading of a card. */
export function runLine(run: Row, paint: Paint): string {
  const cost = run.budget ? `${dollars(run.cost)} of ${dollars(run.budget)}` : dollars(run.cost);
  // The child's row has the question.
  const figures = [run.state === "asking" ? "" : note(run), cost, elapsed(run), tokens(run.tokens)].filter(Boolean);
  return `${paint(TONES[run.tone], `${run.symbol} ${run.state}`)} ${paint("muted", `· ${figures.join(" · ")}`)}`;
}

/** Aligned rows, indented by how much deeper than `top` they are. A narrow screen loses the model, then the tokens. */
export function table(rows: Row[], top: number, width: number, paint: Paint): string[] {
  const column = (cell: (row: Row) => string, most: number, side: "left" | "right") => {
    const cells = rows.map((row) => clip(cell(row), most));
    const size = cells.reduce((widest, text) => Math.max(widest, visibleWidth(text)), 0);
    const gap = (text: string) => " ".repeat(size - visibleWidth(text));
    return { size, cells: cells.map((text) => (side === "left" ? text + gap(text) : gap(text) + text)) };
  };
  const figure = (cell: (row: Row) => string) => column((row) => (row.startedAt ? cell(row) : ""), 10, "right");
  const lead = (row: Row) => `${GAP.repeat(Math.max(0, row.depth - top))}${row.symbol} `;
  const names = column(
    (row) => lead(row) + [row.name, row.task].filter(Boolean).join(": "),
    Math.floor(width * 0.38),
    "left",
  );
  const figures = [
    column((row) => row.model ?? (row.step ? "" : row.runId), 32, "left"),
    figure((row) => tokens(row.tokens)),
    figure(elapsed),
    figure((row) => dollars(row.cost)),
  ];
  const used = () => figures.reduce((sum, { size }) => sum + size + GAP.length, names.size + GAP.length);
  while (figures.length > 2 && used() + NOTE_ROOM > width) figures.shift();

  return rows.map((row, index) => {
    const [color, name] = [TONES[row.tone], names.cells[index]?.slice(lead(row).length) ?? ""];
    const middle = paint("muted", figures.map(({ cells }) => cells[index]).join(GAP));
    const isPlain = row.state === "asking" || (row.state === "running" && row.step) || row.note.startsWith(row.state);
    const words = [isPlain ? "" : row.state, note(row)].filter(Boolean).join(", ");
    return [paint(color, lead(row)) + name, middle, paint(color, clip(words, width - used()))].join(GAP);
  });
}

export function callLine({ tool, subject, startedAt, endedAt, failed }: ToolCall, width: number, paint: Paint): string {
  const mark = endedAt ? paint(failed ? "error" : "success", failed ? "✗" : "✓") : paint("accent", "●");
  const took = endedAt ? duration(endedAt - startedAt) : seconds(Date.now() - startedAt);
  return `${mark} ${paint("muted", clip(`${tool} ${subject}`, width - took.length - 4))}  ${paint("dim", took)}`;
}
