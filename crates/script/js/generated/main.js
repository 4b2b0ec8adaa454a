import { install } from "./builtins.js";
import { agent, budget, parallel, pipeline, run } from "./claude.js";
import * as host from "./host.js";
import { runs, state } from "./runs.js";
import { phase } from "./steps.js";
const MAX_OUTPUT_CHARS = 16 << 20;
const { parse } = JSON;
function take(json) {
    const order = parse(json);
    host.world.moment = order.moment;
    if (order.order === "answer")
        host.answer(order.request, order.value);
    else
        void start(order);
}
async function start({ source, args, task, seed }) {
    const hasMeta = host.native.hasMeta(source.text);
    host.world.file = source.file;
    install(seed, !hasMeta);
    Object.assign(globalThis, { agent, parallel, pipeline, phase, budget, runs, state, log: host.log, emit: host.emit });
    try {
        const value = await run(source, argsOf(args, task, hasMeta));
        const output = typeof value === "string" ? value.toWellFormed() : value === undefined ? "" : host.toJson(value);
        if (output.length > MAX_OUTPUT_CHARS)
            throw new RangeError("it has returned over 16 MiB; have a call write a file");
        host.finish(output);
    }
    catch (thrown) {
        host.fail(thrown);
    }
}
function argsOf(args, task, hasMeta) {
    if (task === null)
        return args ?? (hasMeta ? undefined : {});
    if (args === null)
        return hasMeta ? task : { task };
    if (!host.isObject(args))
        throw new TypeError("a `task` can only join `args` that are an object");
    return { ...args, task };
}
Object.defineProperty(globalThis, "$muster", {
    value: Object.freeze({ take, turn: host.takeTurn, rejected: host.trackRejection }),
    configurable: false,
    enumerable: false,
    writable: false,
});
