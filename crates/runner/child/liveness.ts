// Notices a provider that is alive but quiet. While a model thinks it may send only pings, which pi's parsers drop.

import { subscribe } from "node:diagnostics_channel";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { scopes } from "./pool-scope.ts";

const REPORT_EVERY_MS = 250;

/** The children that expect a reply: by their scope in the pool, and under `undefined` in a process of their own. */
const expecting = new Map<object | undefined, () => void>();
const listeners = new WeakMap<object, () => void>();

// undici, the HTTP client of Node and of pi, publishes these. A request is created in its child's scope.
subscribe("undici:request:create", (event) => {
  const listener = expecting.get(scopes.getStore());
  if (listener) listeners.set((event as { request: object }).request, listener);
});
subscribe("undici:request:bodyChunkReceived", (event) => listeners.get((event as { request: object }).request)?.());

/** Calls `report` now and then, while bytes arrive for a request that was made between `expect` and `stop`. */
export function watchForBytes(pi: ExtensionAPI, report: () => void): { expect(): void; stop(): void } {
  let reportedAt = 0;
  const heard = (): void => {
    if (performance.now() - reportedAt < REPORT_EVERY_MS) return;
    reportedAt = performance.now();
    report();
  };
  const stop = (): void => void expecting.delete(scopes.getStore());
  // This also covers WebSockets, and clients that do not use undici.
  pi.on("provider_stream_event", heard);
  pi.on("agent_settled", stop);
  pi.on("session_shutdown", stop);
  return {
    expect() {
      reportedAt = performance.now();
      expecting.set(scopes.getStore(), heard);
    },
    stop,
  };
}
