/** The inline card of a call or a wake-up: a row for each child and, expanded, the latest calls and the answers. */

import { keyText } from "@earendil-works/pi-coding-agent";
import type { Component } from "@earendil-works/pi-tui";
import type { Document, Row, StepRow } from "../generated/protocol.ts";
import type { Details } from "../tool.ts";
import { markdown, oneLine, type Paint, view, wrap } from "./format.ts";
import { callLine, needsSomebody, runLine, table } from "./rows.ts";

const COLLAPSED_ROWS = 10;
const COLLAPSED_TEXT_LINES = 6;
const COLLAPSED_ANSWER_LINES = 3;
const ANSWER_CHARS = 20_000;

export interface Look {
  expanded: boolean;
  paint: Paint;
}

export function callHeading(written: Record<string, unknown>, paint: Paint): Component {
  const words = (...values: unknown[]) => values.filter((value) => typeof value === "string").join(" ");
  const filled = (list: unknown) => Array.isArray(list) && list.length > 0;
  const shape = filled(written.tasks) ? "parallel" : filled(written.chain) ? "chain" : written.agent;
  const subject = words(written.action, written.id, shape, written.async === true ? "in the background" : null);
  const text = oneLine(words(written.task, written.message));
  return view(() => [`${paint("toolTitle", "subagent")} ${paint("accent", oneLine(subject))} ${paint("dim", text)}`]);
}

/** A result that was stored without rows shows its text. */
export function card(details: Details, text: string, look: Look): Component {
  const runs = details?.rows ? [details, ...(details.otherRuns ?? [])] : [];
  const rowsOf = (run: Document) => details?.rows?.filter((row) => row.runId === run.runId) ?? [];
  const draw = (width: number) =>
    runs.length > 0 ? runs.flatMap((run) => runCard(run, rowsOf(run), width, look)) : textCard(text, width, look);
  // pi draws the whole conversation for every frame, and makes a new card for every change.
  const uncached = view(draw);
  let last: { width: number; lines: readonly string[] } | undefined;
  return {
    render(width) {
      if (last?.width !== width) last = { width, lines: uncached.render(width) };
      return last.lines;
    },
    invalidate() {
      last = undefined;
    },
  };
}

function textCard(text: string, width: number, { expanded, paint }: Look): string[] {
  const lines = wrap(text, width).map((line) => paint("toolOutput", line));
  return expanded ? lines : start(lines, COLLAPSED_TEXT_LINES, paint);
}

function start(lines: readonly string[], most: number, paint: Paint): string[] {
  if (lines.length <= most + 1) return [...lines];
  const more = `… ${lines.length - most} more lines (${keyText("app.tools.expand")} to expand)`;
  return [...lines.slice(0, most), paint("dim", more)];
}

function runCard(run: Document, [own, ...all]: Row[], width: number, { expanded, paint }: Look): string[] {
  if (!own) return [];
  const shown = expanded ? all : mostTelling(all);
  const children = table(shown, 1, width - 2, paint).flatMap((line, index) => [
    `  ${line}`,
    ...(expanded ? (shown[index]?.calls ?? []) : []).map((call) => `      ${callLine(call, width - 6, paint)}`),
  ]);
  const lines = [`${runLine(own, paint)} ${paint("dim", `· ${run.runId}`)}`, ...children];
  if (shown.length < all.length) lines.push(paint("dim", `  … ${all.length - shown.length} more`));
  const steps = everyStep(run.steps);
  if (run.error && !steps.some((step) => step.error)) lines.push(paint("error", `  ${oneLine(run.error)}`));
  const warnings = run.warnings.slice(0, expanded ? undefined : 2).map((text) => `warning: ${oneLine(text)}`);
  lines.push(...warnings.flatMap((text) => (expanded ? wrap(text, width) : text)).map((it) => paint("warning", it)));
  // Whole answers would push the running children off the screen.
  const fitted = (all: string[]) => (own.live && all.length > 7 ? [...all.slice(0, 6), paint("dim", "…")] : all);
  if (expanded) return lines.concat(steps.flatMap((step) => fitted(answer(step, width, paint))));
  const result = run.success ? markdown(run.output.slice(0, ANSWER_CHARS), width).filter((line) => line.trim()) : [];
  return result.length > 0 && run.mode !== "parallel"
    ? [...lines, "", ...start(result, COLLAPSED_ANSWER_LINES, paint)]
    : lines;
}

function everyStep(steps: StepRow[]): StepRow[] {
  return steps.flatMap((step) => [step, ...everyStep(step.children ?? [])]);
}

/** Those that need somebody, then those at work, then those that went wrong; in plan order. */
function mostTelling(all: Row[]): Row[] {
  const rank = (row: Row) => [needsSomebody(row), row.live, ["bad", "warning"].includes(row.tone), true].indexOf(true);
  const chosen = new Set(all.toSorted((a, b) => rank(a) - rank(b)).slice(0, COLLAPSED_ROWS));
  return all.filter((row) => chosen.has(row));
}

function answer(step: StepRow, width: number, paint: Paint): string[] {
  const replies = [step.longReply ?? "", step.output].filter(Boolean);
  const cut = step.truncated || replies.some((reply) => reply.length > ANSWER_CHARS);
  const plain = (text: string | null | undefined | false) => (text ? wrap(text, width) : []);
  const draw = step.backend === "command" ? plain : (text: string) => markdown(text, width);
  const lines = [
    ...plain(step.question?.text).map((line) => paint("warning", line)),
    ...plain(step.error).map((line) => paint("error", line)),
    ...replies.flatMap((reply) => draw(reply.slice(0, ANSWER_CHARS))),
    ...plain(cut && `… ${step.outputPath}`),
  ];
  return lines.length > 0 ? ["", paint("accent", `${step.id} ${oneLine(step.label)}`), ...lines] : [];
}
