/** A transcript's entries as lines: a heading with the time, and then the text. */

import { stripVTControlCharacters } from "node:util";
import type { ThemeColor } from "@earendil-works/pi-coding-agent";
import { wrapTextWithAnsi } from "@earendil-works/pi-tui";
import type { EntryKind, Mark, TranscriptEntry } from "../generated/protocol.ts";
import { clip, duration, markdown, oneLine, type Paint, printable, wrap } from "./format.ts";

/** From this width on, texts are indented past the time. */
const WIDE = 100;
const PAST_THE_TIME = "12:00:00 ✓ ".length;

const MARKS: Record<Mark, [string, ThemeColor]> = {
  running: ["●", "accent"],
  ok: ["✓", "success"],
  failed: ["✗", "error"],
  interrupted: ["■", "warning"],
};

const COLORS: Partial<Record<EntryKind, ThemeColor>> = {
  error: "error",
  question: "warning",
  wait: "warning",
  retry: "warning",
  note: "muted",
  resumed: "muted",
  output: "muted",
};

export interface Layout {
  width: number;
  expanded: boolean;
  paint: Paint;
}

export function diffColor(line: string): ThemeColor {
  if (line.startsWith("@@")) return "accent";
  return line.startsWith("+") ? "toolDiffAdded" : line.startsWith("-") ? "toolDiffRemoved" : "toolDiffContext";
}

export function entryLines(entry: TranscriptEntry, layout: Layout): string[] {
  if (entry.type === "reply" && !entry.text?.trim()) return [];
  const indent = " ".repeat(layout.width >= WIDE ? PAST_THE_TIME : 2);
  const inner = { ...layout, width: Math.max(4, layout.width - indent.length) };
  const [first = "", ...rest] = wrapTextWithAnsi(heading(entry, layout.paint), inner.width);
  const input = block(
    entry.input ?? "",
    { gutter: entry.input?.startsWith("{") ? "  " : "$ ", most: 6, color: () => "text" },
    inner,
  );
  return [first, ...[...rest, ...input, ...body(entry, inner)].map((line) => indent + line)];
}

function heading({ at, type, label, subject, mark, durationMs }: TranscriptEntry, paint: Paint): string {
  const [symbol, color] = mark ? MARKS[mark] : ["›", COLORS[type] ?? "accent"];
  const ms = durationMs ?? (mark === "running" ? Date.now() - at : undefined);
  const parts = [
    paint("dim", at ? new Date(at).toTimeString().slice(0, 8) : " ".repeat(8)),
    paint(color, `${symbol} ${oneLine(label)}`),
  ];
  return (
    [...parts, oneLine(subject ?? "")].join(" ").trimEnd() + (ms === undefined ? "" : paint("dim", `  ${duration(ms)}`))
  );
}

function body({ type, label, mark, text = "", diff }: TranscriptEntry, layout: Layout): readonly string[] {
  const output = (most: number) =>
    block(text, { gutter: "│ ", most, keepsEnd: true, color: () => "toolOutput" }, layout);
  // The diff says what a successful edit's result would.
  if (diff) return block(diff, { gutter: "│ ", most: 40, color: diffColor }, layout);
  switch (type) {
    case "reply":
      return markdown(text, layout.width);
    case "tool":
    case "check":
    case "output":
      return output(type !== "tool" || mark !== "ok" ? 20 : label === "read" ? 0 : 6);
    case "end":
    case "error":
      return block(text, { gutter: "", most: 6, keepsEnd: true, color: () => "text" }, layout);
    default:
      return block(
        text,
        { gutter: "", most: type === "task" || type === "prompt" ? 20 : Infinity, color: () => "text" },
        layout,
      );
  }
}

/** A program's output without its colours, and with only the last state of each line that it has redrawn. */
function asLastSeen(text: string): string {
  const lines = stripVTControlCharacters(text).split(/\r*\n/);
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

interface Block {
  /** With one, lines are cut at the edge until they are expanded. */
  gutter: string;
  /** How many lines it is folded to. */
  most: number;
  keepsEnd?: boolean;
  color(line: string): ThemeColor;
}

function block(text: string, { gutter, most, keepsEnd, color }: Block, { width, expanded, paint }: Layout): string[] {
  const shown = printable(asLastSeen(text)).replace(/^\n+/, "").trimEnd();
  const all = shown ? shown.split("\n") : [];
  const draw = (line: string) =>
    (gutter && !expanded ? [clip(line, width - gutter.length)] : wrap(line, width - gutter.length)).map(
      (part) => paint("dim", gutter) + paint(color(line), part),
    );
  const leftOut = all.length - most;
  if (expanded || leftOut < 2) return all.flatMap(draw);
  const first = keepsEnd ? Math.floor(most / 3) : most;
  const gap = paint("dim", `${gutter}… ${leftOut} ${most > 0 ? "more " : ""}lines`);
  return [...all.slice(0, first).flatMap(draw), gap, ...all.slice(first + leftOut).flatMap(draw)];
}
