import { isObject, native, request, warn, world } from "./host.js";
import { start } from "./steps.js";
export async function agent(prompt, options = {}) {
    if (options !== null && !isObject(options))
        throw new TypeError("agent() takes a prompt, and an object of options");
    const given = options ?? {};
    const outcome = await start(prompt, given).outcome;
    const hasResult = outcome.status === "complete" || (given.run !== undefined && given.allowFailure === true);
    if (!hasResult)
        return null;
    return "value" in outcome ? outcome.value : outcome.output;
}
export function parallel(tasks) {
    const all = list(tasks, "parallel()");
    if (!all.every((task) => typeof task === "function")) {
        throw new TypeError("parallel() takes functions: write `() => agent(…)`, not `agent(…)`");
    }
    return Promise.all(all.map((task) => orNull("parallel()", async () => task())));
}
export function pipeline(items, ...stages) {
    if (!stages.every((stage) => typeof stage === "function")) {
        throw new TypeError("pipeline() takes a list, and then a function for each stage");
    }
    const through = async (item, index) => {
        let previous = item;
        for (const stage of stages)
            previous = await stage(previous, item, index);
        return previous;
    };
    return Promise.all(list(items, "pipeline()").map((item, index) => orNull("pipeline()", () => through(item, index))));
}
function list(items, name) {
    if (!Array.isArray(items))
        throw new TypeError(`${name} takes an array first`);
    return [...items];
}
async function orNull(name, work) {
    try {
        return await work();
    }
    catch (thrown) {
        if (thrown instanceof ReferenceError)
            throw thrown;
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
export function run({ text, file }, args, inner = workflow) {
    return native.compile(text, file)(args, inner, {})();
}
async function workflow(name, args) {
    const scriptPath = isObject(name) ? name.scriptPath : undefined;
    if (typeof (scriptPath ?? name) !== "string")
        throw new TypeError("workflow() takes a name, or `{scriptPath}`");
    const { loaded, refused } = await request({ load: scriptPath ? { scriptPath } : { workflow: name } }).reply;
    if (!loaded)
        throw new Error(`workflow(${JSON.stringify(scriptPath ?? name)}): ${refused}`);
    return run(loaded.source, args, async () => {
        throw new Error("workflow() nests one level only");
    });
}
