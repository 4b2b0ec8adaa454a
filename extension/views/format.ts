/** Numbers and text as the views show them. Every text from a run passes through `printable` or `oneLine`. */

import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { type Component, sliceByColumn, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import type { Document, Usage } from "../generated/protocol.ts";

export type Paint = (color: ThemeColor, text: string) => string;

/** Control characters, and those that reorder a line. */
const UNSAFE = /[^\P{Cc}\n]|[\u202a-\u202e\u2066-\u2069\u2028\u2029]/gu;
const LINE_CHARS = 1000;

export function painter(theme: Theme): Paint {
  return (color, text) => (process.env.NO_COLOR ? text : theme.fg(color, text));
}

export function printable(text: string): string {
  return text.replaceAll("\r\n", "\n").replaceAll("\t", "  ").replace(UNSAFE, "\ufffd");
}

export function oneLine(text: string): string {
  const start = text.length > LINE_CHARS ? `${text.slice(0, LINE_CHARS)}…` : text;
  return printable(start).replace(/\s+/g, " ").trim();
}

export function wrap(text: string, width: number): string[] {
  return wrapTextWithAnsi(printable(text), Math.max(2, width));
}

export function clip(line: string, width: number): string {
  return visibleWidth(line) <= width ? line : `${sliceByColumn(line, 0, Math.max(0, width - 1), true)}…`;
}

/** A component whose lines never pass the edge. */
export function view(draw: (width: number) => string[]): Component {
  return { render: (width) => draw(width).map((line) => clip(line, width)), invalidate() {} };
}

export function dollars(cost: number): string {
  return `$${cost.toFixed(cost > 0 && cost < 0.01 ? 4 : 2)}`;
}

export function tokens({ input, output }: Usage): string {
  const count = input + output;
  if (count < 1000) return `${count} tok`;
  return count < 1e6 ? `${(count / 1e3).toFixed(1)}k tok` : `${(count / 1e6).toFixed(1)}M tok`;
}

export function elapsed({ startedAt, endedAt }: { startedAt?: number | null; endedAt?: number | null }): string {
  if (!startedAt) return "";
  const seconds = Math.max(0, Math.floor(((endedAt ?? Date.now()) - startedAt) / 1000));
  return seconds < 60 ? `${seconds}s` : `${Math.floor(seconds / 60)}m${String(seconds % 60).padStart(2, "0")}s`;
}

export function runName({ steps }: Document): string {
  return clip(oneLine([...new Set(steps.map((step) => step.label))].join(", ")), 40);
}
