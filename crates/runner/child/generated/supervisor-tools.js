import { SUBAGENT_TOOL } from "./protocol.js";
export function contactTool(ask) {
    const reason = { type: "string", enum: ["need_decision", "progress_update"] };
    return {
        name: "contact_supervisor",
        label: "Contact supervisor",
        description: "need_decision asks whoever gave you the task, and waits for the reply. Use it only when you cannot " +
            "sensibly decide yourself. progress_update passes on news, and returns at once.",
        parameters: object({ reason, message: { type: "string" } }, ["reason", "message"]),
        execute(_call, written, signal) {
            const { reason, message } = written;
            return relay(ask, { kind: reason === "need_decision" ? "question" : "progress", text: message }, signal);
        },
    };
}
export function subagentTool(agents, ask) {
    return {
        name: SUBAGENT_TOOL.name,
        label: "Subagent",
        description: SUBAGENT_TOOL.description + agents,
        parameters: SUBAGENT_TOOL.parameters,
        prepareArguments: (plan) => ({ plan }),
        execute(_call, prepared, signal) {
            const { plan = {} } = prepared;
            return relay(ask, { kind: "delegate", plan }, signal);
        },
    };
}
function object(properties, required) {
    return { type: "object", properties, required };
}
async function relay(ask, request, signal) {
    const answer = await ask(request, signal);
    if (answer.kind === "denied")
        throw new Error(answer.reason);
    return { content: [{ type: "text", text: answer.note ?? "" }], details: undefined };
}
