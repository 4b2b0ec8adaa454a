import { isObject, request, unsupported } from "./host.js";
const RENAMED = {
    agentType: "agent",
    disallowedTools: "excludeTools",
    effort: "thinking",
    maxRuntimeMs: "maxExecutionTimeMs",
    schema: "outputSchema",
    skill: "skills",
    timeoutMs: "maxExecutionTimeMs",
};
const OF_ONE_TASK = [
    "acceptance",
    "allowFailure",
    "as",
    "completionGuard",
    "context",
    "output",
    "outputSchema",
    "reads",
];
const ended = new Map();
let currentPhase;
export function phase(title) {
    currentPhase = String(title);
}
export function start(task, options) {
    const { label, phase = currentPhase, ...rest } = options;
    const caption = { label: text(label), phase: text(phase) };
    const { whole, ...call } = stepOrFault(task, rest);
    const sent = request({ call: { ...call, ...caption } });
    const outcome = sent.reply.then(({ value }) => {
        const result = { fields: whole, outcome: value };
        for (const name of [caption.label, text(whole.as), result.outcome.step])
            if (name)
                ended.set(name, result);
        const { gate } = options;
        return isObject(gate) && gate.output === "json" ? withGatesValue(result, gate, caption) : result.outcome;
    });
    return { request: sent.id, outcome };
}
function stepOrFault(task, options) {
    try {
        return step(task, options);
    }
    catch (thrown) {
        const { agent = options.agentType, allowFailure, approve } = options;
        const fault = thrown instanceof Error ? thrown.message : String(thrown);
        return { task: text(task) ?? "", fields: { agent, allowFailure, approve }, fault, whole: {} };
    }
}
function step(task, { resume, gate, ...options }) {
    const own = withGate(translated(options), gate);
    if (typeof task !== "string" || (task.trim() === "" && own.run === undefined && own.approve === undefined)) {
        throw new TypeError("a call needs its task, as text that is not blank");
    }
    const earlier = resume === undefined || resume === null ? undefined : find(resume, "resume");
    const whole = earlier ? { ...inherited(earlier), ...own } : own;
    const rejection = earlier?.outcome.stopReason === "acceptance_rejected" ? `${earlier.outcome.error}\n\n` : "";
    return { task: text(own.approve) ?? rejection + task, ...linked(whole), continues: earlier?.outcome.step, whole };
}
function text(value) {
    return value === undefined || value === null ? undefined : String(value);
}
function find(name, option) {
    const found = ended.get(String(isObject(name) ? (name.runId ?? name.key) : name));
    if (!found)
        throw new TypeError(`${option}: no call of this script that has ended is named ${JSON.stringify(name)}`);
    return found;
}
function translated({ isolation, baseRef, bashCommandClamp, sharedHeadLength: _, ...options }) {
    if (bashCommandClamp)
        unsupported("`bashCommandClamp`", "write `permissions: {bash: 'ask'}`, or deny `bash`");
    const given = Object.entries(options).filter(([, value]) => value !== undefined);
    const fields = Object.fromEntries(given.map(([name, value]) => [Object.hasOwn(RENAMED, name) ? RENAMED[name] : name, value]));
    if (isolation === "worktree")
        fields.worktree ??= true;
    else if (isolation && isolation !== "none")
        throw new TypeError('`isolation` can only be "worktree"');
    if (baseRef)
        fields.worktree = { ...(isObject(fields.worktree) ? fields.worktree : {}), baseRef };
    return fields;
}
function withGate(fields, gate) {
    if (gate === undefined || gate === null)
        return fields;
    if (fields.acceptance)
        throw new TypeError("`gate` cannot stand beside `acceptance`; put it in `acceptance.verify`");
    const { command, timeoutMs } = isObject(gate) ? gate : { command: gate };
    if (typeof command !== "string")
        throw new TypeError("a `gate` is a command, or `{command}`");
    return { ...fields, acceptance: { verify: [{ command, timeoutMs }], maxFinalizationTurns: 0 } };
}
async function withGatesValue({ fields, outcome }, gate, caption) {
    if (outcome.status !== "complete")
        return outcome;
    const { status, stopReason, error, value } = await start(outcome.checkOutput ?? "", {
        run: "cat",
        label: `${caption.label ?? outcome.step} gate`,
        phase: caption.phase,
        outputSchema: gate.schema ?? { type: ["object", "array", "number", "boolean", "null"] },
        allowFailure: fields.allowFailure,
        worktree: false,
    }).outcome;
    return { ...outcome, status, stopReason, error, value };
}
function inherited({ fields, outcome }) {
    const kept = Object.entries(fields).filter(([name]) => !OF_ONE_TASK.includes(name));
    return { ...Object.fromEntries(kept), worktree: outcome.hasWorktree && { from: outcome.step } };
}
function linked(fields) {
    if (!isObject(fields.worktree) || fields.worktree.from === undefined)
        return { fields };
    const { from, ...rest } = fields.worktree;
    const worktree = Object.keys(rest).length > 0 ? rest : true;
    return { fields: { ...fields, worktree }, from: find(from, "worktree.from").outcome.step };
}
