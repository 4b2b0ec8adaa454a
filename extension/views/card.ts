/** The inline card of a call or a wake-up: a row for each child and, expanded, the answers. */

import type { Component } from "@earendil-works/pi-tui";
import type { Document } from "../generated/protocol.ts";
import type { Details } from "../tool.ts";
import { oneLine, type Paint, view, wrap } from "./format.ts";
import { type Child, childLines, children, runLine, wantsAttention } from "./rows.ts";

const COLLAPSED_ROWS = 10;
const COLLAPSED_TEXT_LINES = 6;
const ANSWER_CHARS = 20_000;

export interface Look {
  expanded: boolean;
  paint: Paint;
}

export function callLine(written: Record<string, unknown>, paint: Paint): Component {
  const words = (...values: unknown[]) => values.filter((value) => typeof value === "string").join(" ");
  const filled = (list: unknown) => Array.isArray(list) && list.length > 0;
  const shape = filled(written.tasks) ? "parallel" : filled(written.chain) ? "chain" : written.agent;
  const subject = words(written.action, written.id, shape, written.async === true ? "in the background" : null);
  const text = oneLine(words(written.task, written.message));
  return view(() => [`${paint("toolTitle", "subagent")} ${paint("accent", oneLine(subject))} ${paint("dim", text)}`]);
}

export function card(details: Details, text: string, look: Look): Component {
  const runs = details?.steps ? [details, ...(details.otherRuns ?? [])] : [];
  const draw = (width: number) =>
    runs.length > 0 ? runs.flatMap((run) => runCard(run, width, look)) : textCard(text, width, look);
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
  const lines = wrap(text, width);
  const shown = expanded ? lines : lines.slice(0, COLLAPSED_TEXT_LINES);
  const more = lines.length > shown.length ? [paint("dim", `… ${lines.length - shown.length} more lines`)] : [];
  return [...shown.map((line) => paint("toolOutput", line)), ...more];
}

function runCard(run: Document, width: number, { expanded, paint }: Look): string[] {
  const all = children(run.steps);
  const shown = expanded ? all : mostTelling(all);
  const lines = [`${runLine(run, paint)} ${paint("dim", `· ${run.runId}`)}`];
  lines.push(...childLines(shown, width - 2, paint).map((line) => `  ${line}`));
  if (shown.length < all.length) lines.push(paint("dim", `  … ${all.length - shown.length} more`));
  if (run.error && !all.some(({ step }) => step.error)) lines.push(paint("error", `  ${oneLine(run.error)}`));
  return expanded ? lines.concat(all.flatMap((child) => answer(child, width, paint))) : lines;
}

/** Those that need somebody, then those at work, then those that went wrong; in plan order. */
function mostTelling(all: Child[]): Child[] {
  const rank = ({ step }: Child) =>
    [wantsAttention(step), step.status === "running", Boolean(step.stopReason), true].indexOf(true);
  const chosen = new Set(all.toSorted((a, b) => rank(a) - rank(b)).slice(0, COLLAPSED_ROWS));
  return all.filter((child) => chosen.has(child));
}

function answer({ step }: Child, width: number, paint: Paint): string[] {
  const replies = [step.longReply ?? "", step.output];
  const cut = step.truncated || replies.some((reply) => reply.length > ANSWER_CHARS);
  const shown = replies.map((reply) => reply.slice(0, ANSWER_CHARS));
  const parts = [step.question?.text, step.error, ...shown, cut && `… ${step.outputPath}`];
  const text = parts.filter(Boolean).join("\n");
  return text ? ["", paint("accent", `${step.id} ${oneLine(step.label)}`), ...wrap(text, width)] : [];
}
