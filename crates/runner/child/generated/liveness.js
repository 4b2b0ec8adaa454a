import { subscribe } from "node:diagnostics_channel";
import { scopes } from "./pool-scope.js";
const REPORT_EVERY_MS = 250;
const expecting = new Map();
const listeners = new WeakMap();
subscribe("undici:request:create", (event) => {
    const listener = expecting.get(scopes.getStore());
    if (listener)
        listeners.set(event.request, listener);
});
subscribe("undici:request:bodyChunkReceived", (event) => listeners.get(event.request)?.());
export function watchForBytes(pi, report) {
    let reportedAt = 0;
    const heard = () => {
        if (performance.now() - reportedAt < REPORT_EVERY_MS)
            return;
        reportedAt = performance.now();
        report();
    };
    const stop = () => void expecting.delete(scopes.getStore());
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
