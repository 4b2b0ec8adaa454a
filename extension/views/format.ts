/** Numbers and text as the views show them. Every text from a run passes through `printable` or `oneLine`. */

import { stripVTControlCharacters } from "node:util";
import { getMarkdownTheme, type Theme, type ThemeColor } from "@earendil-works/pi-coding-agent";
import { type Component, Markdown, sliceByColumn, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";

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

export function tokens(count: number): string {
  if (count < 1000) return `${count} tok`;
  return count < 1e6 ? `${(count / 1e3).toFixed(1)}k tok` : `${(count / 1e6).toFixed(1)}M tok`;
}

/** For a time that moves on, in whole seconds. */
export function seconds(ms: number): string {
  const all = Math.max(0, Math.floor(ms / 1000));
  const pair = (large: number, small: number) => [Math.floor(large), String(Math.floor(small) % 60).padStart(2, "0")];
  if (all < 60) return `${all}s`;
  return all < 3600 ? `${pair(all / 60, all).join("m")}s` : `${pair(all / 3600, all / 60).join("h")}m`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, ms)}ms`;
  return ms < 60_000 ? `${(Math.floor(ms / 100) / 10).toFixed(1)}s` : seconds(ms);
}

export function markdown(text: string, width: number): readonly string[] {
  if (!text.trim()) return [];
  const lines = new Markdown(printable(text), 0, 0, getMarkdownTheme()).render(Math.max(4, width));
  return process.env.NO_COLOR ? lines.map(stripVTControlCharacters) : lines;
}

/** At most `size` items, with the one at `position` in their middle where that can be. */
export function around<T>(items: T[], position: number, size: number): T[] {
  const first = Math.max(0, Math.min(position - Math.floor(size / 2), items.length - size));
  return items.slice(first, first + size);
}
