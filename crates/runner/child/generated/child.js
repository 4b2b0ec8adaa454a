import { setTimeout } from "node:timers/promises";
import { shareCacheKey } from "./cache-key.js";
import { installFork } from "./fork.js";
import { gateModelCalls } from "./gate.js";
import { offerMcpTools } from "./mcp-tools.js";
import { fallbackWarnings, has, overruleRetriesInEachRequest } from "./pi-internals.js";
import { shapePrompt } from "./prompt.js";
import { ASK_TITLE, HALT_COMMAND, IDLE_COMMAND } from "./protocol.js";
import { awaitLateProviders, installProviders } from "./providers.js";
import { installSandbox } from "./sandbox.js";
import { structuredOutputTool } from "./structured-output.js";
import { contactTool, subagentTool } from "./supervisor-tools.js";
import { leaveReplacedPi } from "./upgrade.js";
import { fileOfCall } from "./worktree.js";
const IDLE_POLL_MS = 25;
const UNANSWERED = { kind: "denied", reason: "The supervisor did not accept this call." };
export function installChild(pi, setup, host) {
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
    pi.registerCommand(IDLE_COMMAND, {
        description: "Used by muster to wait for work that an extension has started",
        handler: async (_arguments, ctx) => {
            for (let idle = 0; idle < 2 && !halted; idle = ctx.isIdle() ? idle + 1 : 0)
                await setTimeout(IDLE_POLL_MS);
        },
    });
    for (const warning of fallbackWarnings())
        host.warn(warning);
    leaveReplacedPi(pi, host);
    installProviders(pi, setup, host);
    awaitLateProviders(pi);
    if (setup.mcpTools.length > 0)
        offerMcpTools(pi, setup.mcpTools, host);
    if (setup.sandbox)
        installSandbox(pi, setup.sandbox, host);
    shapePrompt(pi, setup);
    if (setup.fork)
        installFork(pi, setup.fork);
    shareCacheKey(pi);
    gateModelCalls(pi, ask);
    pi.registerTool(contactTool(ask));
    if (setup.subagent !== null)
        pi.registerTool(subagentTool(setup.subagent, ask));
    if (setup.askBeforeTools || setup.worktree)
        gateToolCalls(pi, setup, ask);
    if (setup.outputSchema !== null)
        pi.registerTool(structuredOutputTool(setup.outputSchema, ask));
}
export function dropUngatedRetries(settings, setup) {
    if (!has("getProviderRetrySettings")) {
        overruleRetriesInEachRequest();
        return;
    }
    const configured = settings.getProviderRetrySettings;
    settings.getProviderRetrySettings = function () {
        const drops = setup.askBeforeModel || this.getRetryEnabled();
        return { ...configured.call(this), ...(drops && { maxRetries: 0 }) };
    };
}
function cancelDialogs(ui) {
    const nothing = async () => undefined;
    Object.assign(ui, { select: nothing, input: nothing, editor: nothing, confirm: async () => false });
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
