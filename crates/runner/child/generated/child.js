import { shareCacheKey } from "./cache-key.js";
import { installFork } from "./fork.js";
import { ai } from "./pi.js";
import { shapePrompt } from "./prompt.js";
import { ASK_TITLE, HALT_COMMAND } from "./protocol.js";
import { structuredOutputTool } from "./structured-output.js";
import { contactTool, subagentTool } from "./supervisor-tools.js";
import { fileOfCall } from "./worktree.js";
const UNANSWERED = { kind: "denied", reason: "The supervisor did not accept this call." };
export function installChild(pi, setup) {
    let input;
    let halted = false;
    const ask = async (request, signal) => {
        if (halted)
            return UNANSWERED;
        const reply = await input?.(ASK_TITLE, JSON.stringify(request), signal && { signal });
        return reply === undefined ? UNANSWERED : JSON.parse(reply);
    };
    pi.on("session_start", (_event, ctx) => {
        input ??= ctx.ui.input;
        cancelDialogs(ctx.ui);
    });
    pi.registerCommand(HALT_COMMAND, {
        description: "Used by muster to end this child",
        handler: async () => {
            halted = true;
        },
    });
    shapePrompt(pi, setup);
    if (setup.fork)
        installFork(pi, setup.fork);
    shareCacheKey(pi);
    gateModelCalls(pi, (signal) => ask({ kind: "model_call" }, signal));
    pi.on("message_end", ({ message }) => {
        if (message.role === "assistant" && message.stopReason === "error" && ai.isContextOverflow(message)) {
            void ask({ kind: "context_overflow" });
        }
    });
    pi.registerTool(contactTool(ask));
    if (setup.subagent !== null)
        pi.registerTool(subagentTool(setup.subagent, ask));
    if (setup.askBeforeTools || setup.worktree)
        gateToolCalls(pi, setup, ask);
    if (setup.outputSchema !== null)
        pi.registerTool(structuredOutputTool(setup.outputSchema, ask));
}
export function dropUngatedRetries(settings, setup) {
    if (!setup.askBeforeModel)
        return;
    const configured = settings.getProviderRetrySettings;
    settings.getProviderRetrySettings = function () {
        return { ...configured.call(this), maxRetries: 0 };
    };
}
function cancelDialogs(ui) {
    const nothing = async () => undefined;
    Object.assign(ui, { select: nothing, input: nothing, editor: nothing, confirm: async () => false });
}
function gateModelCalls(pi, permit) {
    pi.on("context", async ({ messages }, ctx) => {
        const answer = await permit(ctx.signal);
        if (answer.kind === "denied")
            return ctx.abort();
        if (answer.note === null)
            return undefined;
        return { messages: [...messages, { role: "user", content: answer.note, timestamp: Date.now() }] };
    });
    pi.on("session_before_compact", async ({ signal }) => (await permit(signal)).kind === "denied" ? { cancel: true } : undefined);
    pi.on("cache_warming_decision", async ({ action }) => action === "warm" && (await permit()).kind === "denied" ? { action: "stop" } : undefined);
}
function gateToolCalls(pi, { worktree, askBeforeTools }, ask) {
    pi.on("tool_call", async ({ toolName, input }, ctx) => {
        const file = worktree && fileOfCall(toolName, input, ctx.cwd, worktree);
        if (!file && !askBeforeTools)
            return undefined;
        const call = { tool: toolName, arguments: JSON.stringify(input) };
        const request = file ? { kind: "file_tool_call", ...call, ...file } : { kind: "tool_call", ...call };
        const answer = await ask(request, ctx.signal);
        return answer.kind === "denied" ? { block: true, reason: answer.reason } : undefined;
    });
}
