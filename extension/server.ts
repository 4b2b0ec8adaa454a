/** Starts the server when it is first needed, and again if it has died. */

import { setTimeout } from "node:timers/promises";
import { type ExtensionContext, hasTrustRequiringProjectResources } from "@earendil-works/pi-coding-agent";
import { findBinary } from "./binary.ts";
import { Connection, type Methods } from "./connection.ts";
import { inheritedFlags, piCommand } from "./program.ts";
import { parentsProviders } from "./providers.ts";

const MENU_PATIENCE_MS = 5000;

export class Server {
  #connection: Connection | undefined;

  /** A live connection. */
  get connection(): Connection {
    if (!this.#connection?.alive) this.#connection = new Connection(findBinary());
    return this.#connection;
  }

  /** A live connection that knows the parent's present model, session, trust and providers. */
  async connect(ctx: ExtensionContext): Promise<Connection> {
    const { connection } = this;
    await connection.call("initialize", { ...hostContext(ctx), providers: await parentsProviders(ctx) });
    return connection;
  }

  /** Gets a host ready in the background. A failure is left for the call that follows to report. */
  warm(ctx: ExtensionContext): void {
    const { cwd } = ctx;
    this.connect(ctx)
      .then((connection) => connection.call("host.warm", { cwd }))
      .catch(() => {});
  }

  close(): void {
    this.#connection?.close();
    this.#connection = undefined;
  }
}

/** The agents in reach, from a server that exits at once. A failure is left for the first real call to report. */
export async function agentMenu(ctx: ExtensionContext): Promise<string | undefined> {
  const server = new Server();
  const { connection } = server;
  const asked = connection.call("initialize", hostContext(ctx)).then(() => connection.call("tool.menu", {}));
  const patience = setTimeout(MENU_PATIENCE_MS, undefined, { ref: false });
  const menu = await Promise.race([asked, patience]).catch(() => undefined);
  server.close();
  return menu?.text;
}

function hostContext(ctx: ExtensionContext): Methods["initialize"]["params"] {
  return {
    cwd: ctx.cwd,
    model: ctx.model && `${ctx.model.provider}/${ctx.model.id}`,
    thinking: ctx.thinkingLevel,
    sessionFile: ctx.sessionManager.getSessionFile(),
    projectTrusted: projectTrust(ctx),
    piCommand: piCommand(),
    ...inheritedFlags(),
  };
}

/** pi also calls a project trusted when it had nothing to ask about. That is no consent to run the project's code. */
function projectTrust(ctx: ExtensionContext): boolean | undefined {
  if (!ctx.isProjectTrusted()) return false;
  return hasTrustRequiringProjectResources(ctx.cwd) ? true : undefined;
}
