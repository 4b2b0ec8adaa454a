// The extension that turns a pi process into the pool: a host for many children.

import { setFlagsFromString } from "node:v8";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { PooledChild } from "./pool-child.ts";
import { HOST, readCommands, send } from "./pool-io.ts";
import { SharedModels } from "./pool-models.ts";
import { installScopes } from "./pool-scope.ts";
import type { Shared } from "./pool-session.ts";
import { warmUp } from "./pool-warm.ts";

export default function pool(pi: ExtensionAPI): void {
  // By now pi has applied the proxy settings and the theme, and has not yet attached to stdin.
  // It never will, since this handler never returns.
  pi.on("session_start", (_event, ctx) => new Promise<void>(() => serve(ctx)));
}

function serve(ctx: ExtensionContext): void {
  const shared: Shared = { models: new SharedModels(ctx.modelRegistry), ui: ctx.ui };
  const children = new Map<number, PooledChild>();
  let hasWorked = false;
  // By default V8 lets the heap grow to four times what is live before it collects ended sessions.
  if (!process.versions.bun) setFlagsFromString("--heap-growing-percent=50");
  installScopes();
  readCommands((tag, command) => {
    switch (command.type) {
      case "ping":
        return send(HOST, { type: "pong" });
      case "warm":
        return warmUp(command.cwd, shared, () => !hasWorked);
      case "open":
        hasWorked = true;
        children.set(tag, new PooledChild(tag, command, shared, () => children.delete(tag)));
        return;
      case "close":
        return children.get(tag)?.end("muster_closed");
      case "extension_ui_response":
        return children.get(tag)?.answer(command.id, "value" in command ? command.value : undefined);
      default:
        return children.get(tag)?.obey(command);
    }
  });
}
