/** The dialect of Claude Code and of @tintinweb/pi-subagents. */

import { isObject, native, request, type Source, warn, world } from "./host.ts";
import { start } from "./steps.ts";

type Stage = (previous: unknown, item: unknown, index: number) => unknown;

/** The answer, or with a schema the value. `null` if the call has failed. */
export async function agent(prompt: unknown, options: unknown = {}): Promise<unknown> {
  if (options !== null && !isObject(options)) throw new TypeError("agent() takes a prompt, and an object of options");
  const given = options ?? {};
  const outcome = await start(prompt, given).outcome;
  // A command's exit status is its result, also when that is not 0.
  const hasResult = outcome.status === "complete" || (given.run !== undefined && given.allowFailure === true);
  if (!hasResult) return null;
  return "value" in outcome ? outcome.value : outcome.output;
}

export function parallel(tasks: unknown): Promise<unknown[]> {
  const all = list(tasks, "parallel()");
  if (!all.every((task) => typeof task === "function")) {
    throw new TypeError("parallel() takes functions: write `() => agent(…)`, not `agent(…)`");
  }
  return Promise.all(all.map((task) => orNull("parallel()", async () => task())));
}

export function pipeline(items: unknown, ...stages: unknown[]): Promise<unknown[]> {
  if (!stages.every((stage): stage is Stage => typeof stage === "function")) {
    throw new TypeError("pipeline() takes a list, and then a function for each stage");
  }
  const through = async (item: unknown, index: number) => {
    let previous = item;
    for (const stage of stages) previous = await stage(previous, item, index);
    return previous;
  };
  return Promise.all(list(items, "pipeline()").map((item, index) => orNull("pipeline()", () => through(item, index))));
}

function list(items: unknown, name: string): unknown[] {
  if (!Array.isArray(items)) throw new TypeError(`${name} takes an array first`);
  return [...items];
}

/** The dialect hides a throw, so a mistake in a script would otherwise leave no trace. */
async function orNull(name: string, work: () => Promise<unknown>): Promise<unknown> {
  try {
    return await work();
  } catch (thrown) {
    // No data can cause this one.
    if (thrown instanceof ReferenceError) throw thrown;
    warn(`${native.describe(thrown, world.file)} (${name} has made that item null)`);
    return null;
  }
}

export const budget = Object.freeze({
  get total() {
    return world.moment.tokenBudget;
  },
  spent: () => world.moment.tokensSpent,
  remaining: () => Math.max(0, (world.moment.tokenBudget ?? Number.POSITIVE_INFINITY) - world.moment.tokensSpent),
});

/** Runs a script, with the `args` and `workflow` that are its own. */
export function run({ text, file }: Source, args: unknown, inner: unknown = workflow): Promise<unknown> {
  return native.compile(text, file)(args, inner, {})();
}

async function workflow(name: unknown, args?: unknown): Promise<unknown> {
  const scriptPath = isObject(name) ? name.scriptPath : undefined;
  if (typeof (scriptPath ?? name) !== "string") throw new TypeError("workflow() takes a name, or `{scriptPath}`");
  const { loaded, refused } = await request({ load: scriptPath ? { scriptPath } : { workflow: name } }).reply;
  if (!loaded) throw new Error(`workflow(${JSON.stringify(scriptPath ?? name)}): ${refused}`);
  return run(loaded.source, args, async () => {
    throw new Error("workflow() nests one level only");
  });
}
