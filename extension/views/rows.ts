/** The lines that all views share: one for a run, and one for each child. */

import type { ThemeColor } from "@earendil-works/pi-coding-agent";
import { visibleWidth } from "@earendil-works/pi-tui";
import { DONE } from "../generated/constants.ts";
import type { Document, Status, StepRow } from "../generated/protocol.ts";
import { clip, dollars, elapsed, oneLine, type Paint, tokens } from "./format.ts";

const MARKS: Record<Status, [string, ThemeColor]> = {
  pending: ["·", "dim"],
  running: ["●", "accent"],
  complete: ["✓", "success"],
  partial: ["◐", "warning"],
  failed: ["✗", "error"],
  paused: ["‖", "warning"],
  stopped: ["■", "warning"],
  skipped: ["-", "dim"],
  lost: ["✗", "error"],
};

const VERDICT_ROOM = 20;

export interface Child {
  step: StepRow;
  depth: number;
}

/** Every child, each followed by its reviewers and its own children. */
export function children(steps: StepRow[], depth = 0): Child[] {
  return steps.flatMap((step) => [{ step, depth }, ...children(step.children ?? [], depth + 1)]);
}

export function wantsAttention(step: StepRow): boolean {
  return step.status === "running" && (Boolean(step.question) || step.activityState === "needs_attention");
}

export function runLine(run: Document, paint: Paint): string {
  const [mark, color] = MARKS[run.state];
  const done = run.steps.filter((step) => step.status === DONE).length;
  const limit = run.usageBudget?.costUsd?.hard ?? run.usageBudget?.costUsd?.soft;
  const cost = limit ? `${dollars(run.usage.cost)} of ${dollars(limit)}` : dollars(run.usage.cost);
  const time = run.state === "lost" ? "" : elapsed(run);
  const wait = run.waitingUntil && `rate-limited until ${new Date(run.waitingUntil).toLocaleTimeString()}`;
  const figures = [`${done}/${run.steps.length} done`, wait, cost, time, tokens(run.usage)].filter(Boolean).join(" · ");
  return `${paint(color, `${mark} ${run.state}`)} ${paint("muted", `· ${figures}`)}`;
}

/** Aligned rows. A narrow screen loses the model first, then the tokens. */
export function childLines(rows: Child[], width: number, paint: Paint): string[] {
  const column = (cell: (child: Child) => string, most: number, side: "left" | "right") => {
    const cells = rows.map((row) => clip(cell(row), most));
    const size = Math.max(0, ...cells.map(visibleWidth));
    const gap = (text: string) => " ".repeat(size - visibleWidth(text));
    return { size, cells: cells.map((text) => (side === "left" ? text + gap(text) : gap(text) + text)) };
  };
  const ifStarted = (cell: (step: StepRow) => string) => (child: Child) =>
    child.step.startedAt ? cell(child.step) : "";
  const label = column(({ step, depth }) => "  ".repeat(depth) + oneLine(step.label), Math.floor(width * 0.3), "left");
  const figures = [
    column(({ step }) => oneLine(step.model ?? ""), 32, "left"),
    column(
      ifStarted((step) => tokens(step.usage)),
      10,
      "right",
    ),
    column(ifStarted(elapsed), 8, "right"),
    column(
      ifStarted((step) => dollars(step.usage.cost)),
      9,
      "right",
    ),
  ];
  const used = () => figures.reduce((sum, { size }) => sum + size + 2, label.size + 4);
  while (figures.length > 2 && used() + VERDICT_ROOM > width) figures.shift();

  return rows.map(({ step }, row) => {
    const [mark, color] = wantsAttention(step) ? (["?", "warning"] as const) : MARKS[step.status];
    const middle = paint("muted", figures.map(({ cells }) => cells[row]).join("  "));
    return `${paint(color, mark)} ${label.cells[row]}  ${middle}  ${paint(color, clip(verdict(step), width - used()))}`;
  });
}

/** What a child is doing, or how it ended. */
export function verdict(step: StepRow): string {
  if (step.question) return `asks: ${oneLine(step.question.text)}`;
  if (wantsAttention(step)) return "needs attention";
  if (step.status === "running") return oneLine(step.currentTool ?? step.progress ?? "thinking");
  const tree = step.worktree?.filesChanged ? `+${step.worktree.insertions} -${step.worktree.deletions}` : undefined;
  const fate = step.worktree?.applied
    ? "applied"
    : step.worktree?.discarded
      ? "discarded"
      : step.worktree?.branched && "on a branch";
  const notes = [
    step.picked && "picked",
    step.stopReason ?? step.acceptance?.status,
    tree,
    tree && fate,
    step.error,
  ].filter(Boolean);
  return oneLine([step.status, ...notes].join(", "));
}
