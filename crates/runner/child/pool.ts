// The extension that turns a pi process into the pool: a host for many children.

import { setTimeout } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { PooledChild } from "./pool-child.ts";
import { HOST, type PoolCommand, readCommands, send } from "./pool-io.ts";
import type { HttpSettings } from "./pool-limits.ts";
import { SharedModels } from "./pool-models.ts";
import { installScopes } from "./pool-scope.ts";
import type { Shared } from "./pool-session.ts";
import { warmUp } from "./pool-warm.ts";
import { recordSessions } from "./sessions.ts";

/** pi gives a token refresh 15 s. The shim ends the pool much sooner, unless one is under way. */
const EXIT_LIMIT_MS = 16_000;
/** pi's default of 2 is meant for one session. Workers start only as scripts need them. */
const CODEMODE_WORKERS = "1024";

export default function pool(pi: ExtensionAPI): void {
  // By now pi has applied the proxy settings and the theme, and has not yet attached to stdin.
  // It never will, since this handler never returns.
  pi.on("session_start", (_event, ctx) => new Promise<void>(() => serve(ctx, pi.getSettings())));
}

function serve(ctx: ExtensionContext, http: HttpSettings): void {
  const shared: Shared = { models: new SharedModels(ctx.modelRegistry), ui: ctx.ui, http };
  const children = new Map<number, PooledChild>();
  let hasWorked = false;
  // By default V8 lets the heap grow to four times what is live before it collects ended sessions.
  if (!process.versions.bun) setFlagsFromString("--heap-growing-percent=50");
  process.env.PI_CODEMODE_MAX_WORKERS ||= CODEMODE_WORKERS;

  const exit = async (): Promise<void> => {
    const closed = Promise.all([...children.values()].map((child) => child.close()));
    await Promise.race([closed.then(() => shared.models.settleCredentials()), setTimeout(EXIT_LIMIT_MS)]);
    process.exit(0);
  };

  const obey = (tag: number, command: PoolCommand): unknown => {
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
        return children.get(tag)?.close();
      case "extension_ui_response":
        return children.get(tag)?.answer(command.id, "value" in command ? command.value : undefined);
      default:
        return children.get(tag)?.obey(command);
    }
  };

  // First, so that it sees the marker that a scope adds.
  recordSessions();
  installScopes();
  readCommands(obey, () => void exit());
}
