/** Puts runs and errors into words, for the model and for pi's default view of a tool. */

import { RpcError } from "./connection.ts";
import type { Document, StepRow } from "./generated/protocol.ts";

const INVALID_PARAMS = -32602;
const PROGRESS_ROWS = 20;

/** Every child's answer, or its reason for having none. */
export function resultText(run: Document): string {
  const warnings = run.warnings.map((warning) => `Warning: ${warning}`);
  const [only, ...others] = run.steps;
  if (run.success && only?.status === "complete" && others.length === 0) {
    return paragraphs(stepBody(only), ...warnings);
  }
  const explainedByStep = run.steps.some((step) => step.error && run.error?.includes(step.error));
  const headline = `Run ${run.runId}: ${verdict(run.state, run.stopReason)}`;
  return paragraphs(lines(headline, explainedByStep ? undefined : run.error), ...run.steps.map(section), ...warnings);
}

/** What is known of a run whose server went away under it. */
export function lostText(lastSeen: Document, error: unknown): string {
  return paragraphs(
    `Run ${lastSeen.runId} was cut off: ${errorText(error)}`,
    `Its answers so far are in ${lastSeen.runDir}. The next call starts a new server. When last seen:`,
    ...lastSeen.steps.map(section),
  );
}

/** A line for each child, with those at work first when there are too many. */
export function progressText({ steps, usage }: Document): string {
  const running = steps.filter((step) => step.status === "running");
  const ended = steps.filter((step) => step.status !== "running" && step.status !== "pending");
  const shown = steps.length > PROGRESS_ROWS ? running.slice(0, PROGRESS_ROWS) : steps;
  const rows = shown.map((step) => [`${title(step)}: ${step.status}`, step.currentTool].filter(Boolean).join(", "));
  const tally = `${ended.length} of ${steps.length} done, $${usage.cost.toFixed(2)}`;
  return lines(tally, ...rows.map((row) => row.replace(/\p{Cc}/gu, " ")));
}

/** An error's message. A refused plan also says what to change. */
export function errorText(error: unknown): string {
  if (error instanceof RpcError && error.code === INVALID_PARAMS && isRefusal(error.data)) {
    const { path, message, hint } = error.data;
    return lines(`Nothing was started. ${path && `${path}: `}${message}`, `Correct the call: ${hint}`);
  }
  return error instanceof Error ? error.message : String(error);
}

function isRefusal(data: unknown): data is { path: string; message: string; hint: string } {
  return typeof data === "object" && data !== null && "path" in data && "message" in data && "hint" in data;
}

function section(step: StepRow): string {
  return lines(`=== ${title(step)}: ${verdict(step.status, step.stopReason)} ===`, stepBody(step));
}

function stepBody(step: StepRow): string {
  return lines(
    step.error && `Error: ${step.error}`,
    step.output,
    step.truncated && `[Cut short. The whole answer is in ${step.outputPath}]`,
    step.savedPath && !step.output.includes(step.savedPath) && `[Saved to ${step.savedPath}]`,
  );
}

function title({ id, agent, label }: StepRow): string {
  return label && label !== agent ? `${id} ${label} (${agent})` : `${id} ${agent}`;
}

function verdict(status: string, reason: string | null | undefined): string {
  return reason && reason !== status ? `${status} (${reason})` : status;
}

type Part = string | false | null | undefined;

function lines(...parts: Part[]): string {
  return parts.filter(Boolean).join("\n");
}

function paragraphs(...parts: Part[]): string {
  return parts.filter(Boolean).join("\n\n");
}
