/** The `subagent` tool. */

import type { AgentToolResult, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { piUsage, total } from "./account.ts";
import { errorText } from "./connection.ts";
import { TOOL } from "./generated/constants.ts";
import type { Document } from "./generated/protocol.ts";
import { type Arguments, shield, unshield } from "./parameters.ts";
import type { Run, Runs } from "./runs.ts";

/** The run document. A call that is about several runs has the rest in `otherRuns`. */
export type Details = (Document & { otherRuns?: Document[] }) | undefined;
export type Tool = ToolDefinition<{ type: "object" }, Details>;
type Result = AgentToolResult<Details>;

export function subagentTool(runs: Runs, agents?: string): Tool {
  return {
    name: TOOL.name,
    label: "Subagent",
    description: TOOL.description + (agents ?? TOOL.unknownAgents),
    promptSnippet: TOOL.summary,
    parameters: TOOL.parameters,
    prepareArguments: shield,

    async execute(_id, written, signal, onUpdate, ctx) {
      const called = await runs.call(ctx, unshield(written as Arguments)).catch((error: unknown) => {
        throw new Error(errorText(error));
      });
      const { text, next, runs: about } = called;
      const inForeground = next === "foreground" || (next === "rejoin" && about[0]?.account?.background === false);
      if (!inForeground && next !== "wait" && next !== "report") {
        runs.changed();
        return result(text, next === "background" ? about : []);
      }

      for (const run of about) run.waiters++;
      const onProgress = () => onUpdate?.(result(reports(about), about));
      if (next === "report") await runs.load(about);
      else if (inForeground) await attend(runs, about, { signal, onProgress });
      else await watch(runs, about, { signal, onProgress });
      const usage = piUsage(total(about.map((run) => runs.tell(run))));
      for (const run of about) run.waiters--;
      runs.changed();
      return { ...result(reports(about), about), usage, isError: next !== "report" && about.some(hasFailed) };
    },
  };
}

interface Waiting {
  signal: AbortSignal | undefined;
  onProgress(): void;
}

/** Waits for a run in the foreground. An abort stops it, and what it has produced is still returned. */
async function attend(runs: Runs, about: Run[], { signal, onProgress }: Waiting): Promise<void> {
  // This fails only when the server is gone, which the run's follower reports.
  const stop = () => about.map(({ id }) => runs.server.connection.call("run.stop", { runId: id }).catch(() => {}));
  if (signal?.aborted) stop();
  signal?.addEventListener("abort", stop);
  await until(runs, onProgress, () => about.every(isOver) || (!signal?.aborted && about.some(asks)));
  signal?.removeEventListener("abort", stop);
}

/** Waits for runs that go on whether or not anybody waits. */
async function watch(runs: Runs, about: Run[], { signal, onProgress }: Waiting): Promise<void> {
  const needsParent = (run: Run) => asks(run) || runs.unheard(run).some((news) => news.kind === "attention");
  const recheck = () => runs.changed();
  signal?.addEventListener("abort", recheck);
  await until(runs, onProgress, () => signal?.aborted || about.every(isOver) || about.some(needsParent));
  signal?.removeEventListener("abort", recheck);
}

function until(runs: Runs, meanwhile: () => void, holds: () => boolean): Promise<void> {
  return new Promise((resolve) => {
    const stopListening = runs.onChange(() => {
      if (!holds()) return meanwhile();
      stopListening();
      resolve();
    });
    runs.changed();
  });
}

const has = (run: Run, kind: string) => run.report?.news.some((news) => news.kind === kind) ?? false;
const asks = (run: Run) => has(run, "question");
const isOver = (run: Run) => run.failure !== undefined || has(run, "ended");
const hasFailed = (run: Run) => isOver(run) && !run.report?.run.success;

export function reports(about: Run[]): string {
  return about.map((run) => run.failure ?? run.report?.text).join("\n\n");
}

export function details(about: Run[]): Details {
  const [first, ...otherRuns] = about.flatMap((run) => run.report?.run ?? []);
  return first && otherRuns.length > 0 ? { ...first, otherRuns } : first;
}

function result(text: string, about: Run[]): Result {
  return { content: [{ type: "text", text }], details: details(about) };
}
