/** muster's pi extension: a `subagent` tool that hands plans to `muster serve`, which makes every decision. */

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Server } from "./server.ts";
import { subagentTool, TOOL_NAME } from "./tool.ts";

export default function muster(pi: ExtensionAPI): void {
  // Children load the user's packages too, this one among them.
  if (process.env.MUSTER_CHILD) return;

  const server = new Server();
  pi.registerTool(subagentTool(server));

  // A model takes longer to write a call than a host takes to start.
  pi.on("message_update", ({ assistantMessageEvent: event }, ctx) => {
    if (event.type !== "toolcall_start") return;
    const call = event.partial.content[event.contentIndex];
    if (call?.type === "toolCall" && call.name === TOOL_NAME) server.warm(ctx);
  });

  pi.on("session_shutdown", () => server.close());
}
