/** muster's pi extension: a `subagent` tool that hands its calls to `muster serve`, which makes every decision. */

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { askForApprovals } from "./approvals.ts";
import { leave, offerBackground } from "./background.ts";
import { Conversation } from "./conversation.ts";
import { TOOL } from "./generated/constants.ts";
import { isHeadless } from "./program.ts";
import { agentMenu } from "./server.ts";
import { subagentTool } from "./tool.ts";
import { wakeParent } from "./wake.ts";

const COMMANDS = {
  subagents: "Watch, steer and apply this folder's subagent runs",
  "subagents-background": "Stop waiting for the foreground runs, and let them go on",
  run: "Start an agent or a saved plan in the background: /run NAME TASK",
  "subagent-cost": "Show what this conversation's subagents have cost",
  "subagents-doctor": "Check that subagents can run",
};

export type Command = keyof typeof COMMANDS;

export default async function muster(pi: ExtensionAPI): Promise<void> {
  // Children load the user's packages too, this one among them.
  if (process.env.MUSTER_CHILD) return;

  const conversation = new Conversation(pi);
  // Views and commands are loaded only where they can be used.
  const card = process.stdout.isTTY ? (await import("./views/index.ts")).showRuns(pi, conversation) : {};
  const registerTool = (agents?: string) => pi.registerTool({ ...subagentTool(conversation, agents), ...card });
  registerTool();
  wakeParent(pi, conversation);
  askForApprovals(pi, conversation);
  offerBackground(pi, conversation);

  // pi gives a completion no context of its own.
  let session: ExtensionContext | undefined;
  const getArgumentCompletions = async (typed: string) =>
    session ? (await import("./launch.ts")).complete(typed, conversation, session).catch(() => null) : null;
  for (const name of Object.keys(COMMANDS) as Command[]) {
    pi.registerCommand(name, {
      description: COMMANDS[name],
      ...(name === "run" && { getArgumentCompletions }),
      handler: async (text, ctx) => (await import("./commands.ts")).perform(name, { text, pi, ctx, conversation }),
    });
  }

  pi.on("session_start", async (_event, ctx) => {
    session = ctx;
    const [agents] = await Promise.all([agentMenu(ctx), conversation.restore(ctx)]);
    registerTool(agents);
  });

  // A model takes longer to write a call than a host takes to start.
  pi.on("message_update", ({ assistantMessageEvent: event }, ctx) => {
    if (event.type !== "toolcall_start") return;
    const call = event.partial.content[event.contentIndex];
    if (call?.type === "toolCall" && call.name === TOOL.name) conversation.server.warm(ctx);
  });

  pi.on("session_shutdown", async ({ reason }, ctx) => {
    await leave(conversation, reason, isHeadless(ctx));
  });
}
