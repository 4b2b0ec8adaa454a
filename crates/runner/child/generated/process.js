import { readFileSync, readSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { dropUngatedRetries, installChild } from "./child.js";
import { write } from "./host.js";
import { sdk } from "./pi.js";
import { recordSessions } from "./sessions.js";
const host = {
    warn: (text) => write(`${JSON.stringify({ type: "muster_warning", text })}\n`),
    end: (type, text) => write(`${JSON.stringify({ type, text })}\n`),
};
const kept = globalThis;
export default async function processChild(pi) {
    const file = process.env.MUSTER_SETUP;
    if (file === undefined)
        throw new Error("MUSTER_SETUP is not set: this extension is for muster's own use");
    const setup = JSON.parse(readFileSync(file, "utf8"));
    recordSessions();
    dropUngatedRetries(sdk.SettingsManager.prototype, setup);
    kept.musterProviders ??= readProviders(Number(process.env.MUSTER_PROVIDERS_BYTES ?? 0));
    installChild(pi, { ...setup, providers: await kept.musterProviders }, host);
}
async function readProviders(bytes) {
    const text = Buffer.alloc(bytes);
    for (let filled = 0; filled < bytes;) {
        try {
            const count = readSync(0, text, filled, bytes - filled, null);
            if (count === 0)
                throw new Error("the supervisor has gone");
            filled += count;
        }
        catch (error) {
            if (error.code !== "EAGAIN")
                throw error;
            await setTimeout(1);
        }
    }
    return bytes > 0 ? JSON.parse(text.toString()) : {};
}
