// Offers the model the MCP tools that its tool list names. By default pi leaves those to `codemode`, which the list has not
// granted, and whose scripts can also call paid models.

import { setTimeout } from "node:timers/promises";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Host } from "./host.ts";

const CONNECT_LIMIT_MS = 30_000;

/** `listed` has the list's MCP entries. pi itself drops every MCP tool that they do not cover. */
export function offerMcpTools(pi: ExtensionAPI, listed: string[], host: Host): void {
  const starts = listed.map((pattern) => pattern.split("*", 1)[0] ?? "");
  const mayBeListed = (server: string): boolean =>
    starts.some((start) => start.startsWith(`${server}__`) || server.startsWith(start));

  pi.on("before_agent_start", async () => {
    const connecting = pi.getPendingNamespaces().filter(({ namespace }) => mayBeListed(namespace.name));
    const connected = connecting.map(async ({ namespace, ready }) => {
      const late = setTimeout(CONNECT_LIMIT_MS, `it did not connect within ${CONNECT_LIMIT_MS / 1000} s`, {
        ref: false,
      });
      const failure = await Promise.race([ready.then(() => undefined, String), late]);
      if (failure) host.warn(`the tools of ${namespace.name} are missing: ${failure}; see \`pi mcp list\``);
    });
    await Promise.all(connected);
    const deferred = pi
      .getAllTools()
      .filter(({ name, exposure }) => name.startsWith("mcp__") && exposure === "deferred");
    if (deferred.length > 0) pi.setActiveTools([...pi.getActiveTools(), ...deferred.map(({ name }) => name)]);
  });

  pi.on("agent_start", () => {
    const offered = pi.getActiveTools();
    const unmet = listed.filter((_, index) => !offered.some((name) => name.startsWith(starts[index] ?? "")));
    for (const pattern of unmet) host.warn(`\`${pattern}\` in a tool list grants nothing; see \`pi mcp list\``);
  });
}
