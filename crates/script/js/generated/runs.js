import { isObject, request, toJson, unsupported } from "./host.js";
import { start } from "./steps.js";
const KEY = /^[A-Za-z0-9][\w.-]{0,127}$/;
const NOT_OF_ONE_CHILD = ["action", "tasks", "chain", "parallel", "concurrency"];
const STATES = { complete: "completed", partial: "failed", pending: "running" };
const launches = new Map();
const byRunId = new Map();
function checked(item, where) {
    const { key, ...params } = isObject(item) ? item : {};
    if (typeof key !== "string" || !KEY.test(key)) {
        throw new TypeError(`${where} needs a key of letters, digits, ".", "_" and "-", and an object of params`);
    }
    const misplaced = NOT_OF_ONE_CHILD.find((name) => params[name] !== undefined);
    if (misplaced)
        throw new TypeError(`${where}: \`${misplaced}\` is not for one child; make a call for each`);
    if (params.async === true)
        unsupported("`async: true` in a script", "keep the call's promise, and await it later");
    return { key, params };
}
function launch({ key, params }) {
    const json = toJson(Object.entries(params).sort(([a], [b]) => (a < b ? -1 : 1)));
    const earlier = launches.get(key);
    if (earlier && earlier.params !== json)
        throw new Error(`the key "${key}" is in use, with other params`);
    if (earlier)
        return earlier.result;
    const { task = "", async: _async, lane: _lane, resume, ...options } = params;
    if (isObject(resume) && resume.workflowRunId)
        unsupported("`resume` of another run's child", "give a `runId` of this run");
    const { request, outcome } = start(task, { ...options, resume, label: options.label ?? key });
    const result = outcome.then((ended) => {
        byRunId.set(ended.step, key);
        return resultOf(key, ended);
    });
    launches.set(key, { params: json, request, result });
    return result;
}
function resultOf(key, step) {
    const result = {
        key,
        ok: step.status === "complete",
        state: STATES[step.status] ?? step.status,
        runId: step.step,
        agent: step.agent,
        output: step.output ?? `${step.step} is ${step.status}${step.progress ? `: ${step.progress}` : ""}`,
        artifactPaths: [step.outputPath, step.savedPath, step.patchPath].filter((path) => path),
        ...(step.error && { error: step.error }),
        ...(step.status === "stopped" && { stopped: true }),
        ...("value" in step && { structuredOutput: step.value }),
        ...(step.outputPath && { outputReference: step.savedPath ?? step.outputPath, outputArtifactPath: step.outputPath }),
    };
    return Object.defineProperty(result, "toString", { value: () => result.output.trim() || ref(result) });
}
function run(key, params) {
    const call = checked(isObject(params) && { ...params, key }, "runs.run()");
    const failure = new Error();
    return launch(call).then((result) => {
        if (result.ok || result.stopped || call.params.allowFailure === true)
            return result;
        throw Object.assign(failure, { message: `"${call.key}" failed: ${result.error}`, result });
    });
}
function all(items) {
    if (!Array.isArray(items))
        throw new TypeError("runs.all() takes an array");
    const calls = items.map((item) => (item instanceof Promise ? item : checked(item, "each item of runs.all()")));
    return Promise.all(calls.map((call) => (call instanceof Promise ? call : launch(call)))).then(inOrderOnly);
}
function inOrderOnly(results) {
    for (const key of results.map((result) => (isObject(result) ? String(result.key) : "length"))) {
        if (key in results || /^\d+$/.test(key) || key === "then")
            continue;
        const get = () => unsupported(`results by key ("${key}")`, "runs.all() gives an array, in the order of its items");
        Object.defineProperty(results, key, { get });
    }
    return results;
}
function lanes(written) {
    if (!Array.isArray(written))
        throw new TypeError("runs.lanes() takes an array");
    const checkedLanes = written.map((item) => {
        const { key, params } = checked(item, "each lane");
        if (!Array.isArray(params.stages))
            throw new TypeError(`the lane "${key}" needs an array of \`stages\``);
        const stages = params.stages.map((stage) => checked(stage, `each stage of the lane "${key}"`));
        if (stages[0]?.params.resume === "previous")
            throw new TypeError(`the lane "${key}" has no previous stage at first`);
        return { key, stages };
    });
    return Promise.all(checkedLanes.map(({ key, stages }) => lane(key, stages)));
}
async function lane(name, stages) {
    const shown = [];
    let previous;
    let failedStage;
    for (const { key, params } of stages) {
        if (failedStage) {
            shown.push({ key, state: "skipped" });
            continue;
        }
        const resume = params.resume === "previous" ? previous?.runId : params.resume;
        previous = await launch({ key: `${name}.${key}`, params: { ...params, resume } });
        const { ok, runId, outputReference, error, structuredOutput } = previous;
        const verdict = isObject(structuredOutput) ? structuredOutput.verdict : undefined;
        const state = ok && verdict === "blocked" ? "blocked" : previous.state;
        shown.push({ key, state, ok, runId, outputReference, verdict, error });
        if (state !== "completed")
            failedStage = key;
    }
    return { key: name, state: failedStage ? "blocked" : "complete", failedStage, stages: shown };
}
function launched(name) {
    const key = launches.has(String(name)) ? String(name) : (byRunId.get(String(name)) ?? "");
    const call = launches.get(key)?.request;
    if (call === undefined)
        throw new Error(`this script has launched no "${name}"`);
    return { key, call };
}
async function steer(name, text, options) {
    const { key, call } = launched(name);
    const steer = { call, text: String(text), isFollowUp: options?.mode === "follow_up" };
    return { key, ...(await request({ steer }).reply).value };
}
async function status(name) {
    const { key, call } = launched(name);
    return resultOf(key, (await request({ status: { call } }).reply).value);
}
function ref({ key, runId }) {
    return `[run ${key}; id=${runId}]`;
}
export const runs = Object.freeze({
    run,
    all,
    lanes,
    steer,
    status,
    ref,
    refs: (results) => results.map(ref).join("\n"),
    host: () => unsupported("`runs.host`", "write `runs.run(KEY, {run: COMMAND})`"),
});
const noState = () => unsupported("`state`", "pass values in `args`, or keep them in a file");
export const state = Object.freeze({ get: noState, set: noState });
