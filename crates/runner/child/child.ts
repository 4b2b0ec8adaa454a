// What muster does inside a child, on either host. It decides nothing: it asks the run.

import { setTimeout } from "node:timers/promises";
import type { ExtensionAPI, ExtensionUIContext, SettingsManager } from "@earendil-works/pi-coding-agent";
import { shareCacheKey } from "./cache-key.ts";
import { installFork } from "./fork.ts";
import { gateModelCalls } from "./gate.ts";
import type { Host } from "./host.ts";
import { offerMcpTools } from "./mcp-tools.ts";
import { fallbackWarnings, has, overruleRetriesInEachRequest } from "./pi-internals.ts";
import { shapePrompt } from "./prompt.ts";
import { type Answer, ASK_TITLE, HALT_COMMAND, IDLE_COMMAND, type Request, type Setup } from "./protocol.ts";
import { awaitLateProviders, installProviders } from "./providers.ts";
import { installSandbox } from "./sandbox.ts";
import { structuredOutputTool } from "./structured-output.ts";
import { contactTool, subagentTool } from "./supervisor-tools.ts";
import { leaveReplacedPi } from "./upgrade.ts";
import { fileOfCall } from "./worktree.ts";

export type Ask = (request: Request, signal?: AbortSignal) => Promise<Answer>;

const IDLE_POLL_MS = 25;
const UNANSWERED: Answer = { kind: "denied", reason: "The supervisor did not accept this call." };

/** Must load before every other extension, so that none of them gets to wait on a dialog. */
export function installChild(pi: ExtensionAPI, setup: Setup, host: Host): void {
  let input: ExtensionUIContext["input"] | undefined;
  let halted = false;

  // A dialog is the one thing in pi's RPC mode that waits for a reply from the client.
  const ask: Ask = async (request, signal) => {
    if (halted) return UNANSWERED;
    const reply = await input?.(ASK_TITLE, JSON.stringify(request), signal && { signal });
    return reply === undefined ? UNANSWERED : (JSON.parse(reply) as Answer);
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
      // Idle twice in a row, since an extension may send a message as soon as its compaction ends.
      for (let idle = 0; idle < 2 && !halted; idle = ctx.isIdle() ? idle + 1 : 0) await setTimeout(IDLE_POLL_MS);
    },
  });

  for (const warning of fallbackWarnings()) host.warn(warning);
  leaveReplacedPi(pi, host);
  installProviders(pi, setup, host);
  awaitLateProviders(pi);
  if (setup.mcpTools.length > 0) offerMcpTools(pi, setup.mcpTools, host);

  if (setup.sandbox) installSandbox(pi, setup.sandbox, host);
  shapePrompt(pi, setup);
  if (setup.fork) installFork(pi, setup.fork);
  shareCacheKey(pi);

  // Even with no limit: a child that ran ahead of a slow supervisor would spend what a kill leaves uncounted.
  gateModelCalls(pi, ask);

  pi.registerTool(contactTool(ask));
  if (setup.subagent !== null) pi.registerTool(subagentTool(setup.subagent, ask));
  if (setup.askBeforeTools || setup.worktree) gateToolCalls(pi, setup, ask);
  if (setup.outputSchema !== null) pi.registerTool(structuredOutputTool(setup.outputSchema, ask));
}

/**
 * pi can retry inside one request, where nothing can ask first. A child goes without that if it has limits, or pi's
 * other retries, which are turns. `settings` is the child's own, or the prototype in a process that has no other.
 */
export function dropUngatedRetries(settings: SettingsManager, setup: Setup): void {
  if (!has("getProviderRetrySettings")) {
    overruleRetriesInEachRequest();
    return;
  }
  const configured = settings.getProviderRetrySettings;
  settings.getProviderRetrySettings = function (this: SettingsManager) {
    const drops = setup.askBeforeModel || this.getRetryEnabled();
    return { ...configured.call(this), ...(drops && { maxRetries: 0 }) };
  };
}

/** Nobody is there to answer, and a dialog awaited at start-up would end pi without a word. */
function cancelDialogs(ui: ExtensionUIContext): void {
  const nothing = async (): Promise<undefined> => undefined;
  Object.assign(ui, { select: nothing, input: nothing, editor: nothing, confirm: async () => false });
}

function gateToolCalls(pi: ExtensionAPI, { worktree, askBeforeTools }: Setup, ask: Ask): void {
  pi.on("tool_call", async ({ toolName, input }, ctx) => {
    const file = worktree && fileOfCall(toolName, input, ctx.cwd, worktree);
    if (!file && !askBeforeTools) return undefined;
    const call = { tool: toolName, arguments: JSON.stringify(input) };
    const request: Request = file ? { kind: "file_tool_call", ...call, ...file } : { kind: "tool_call", ...call };
    const answer = await ask(request, ctx.signal);
    return answer.kind === "denied" ? { block: true, reason: answer.reason } : undefined;
  });
}
