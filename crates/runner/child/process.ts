// The extension of a child that has a pi process to itself.

import { readFileSync, readSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { dropUngatedRetries, installChild } from "./child.ts";
import { type Host, write } from "./host.ts";
import { sdk } from "./pi.ts";
import type { Providers, Setup } from "./protocol.ts";
import { recordSessions } from "./sessions.ts";

const host: Host = {
  warn: (text) => write(`${JSON.stringify({ type: "muster_warning", text })}\n`),
  end: (type, text) => write(`${JSON.stringify({ type, text })}\n`),
};

/** pi loads this file again for a new session, and stdin can be read only once. */
const kept = globalThis as { musterProviders?: Promise<Providers> };

export default async function processChild(pi: ExtensionAPI): Promise<void> {
  const file = process.env.MUSTER_SETUP;
  if (file === undefined) throw new Error("MUSTER_SETUP is not set: this extension is for muster's own use");
  const setup = JSON.parse(readFileSync(file, "utf8")) as Setup;
  recordSessions();
  dropUngatedRetries(sdk.SettingsManager.prototype, setup);
  kept.musterProviders ??= readProviders(Number(process.env.MUSTER_PROVIDERS_BYTES ?? 0));
  installChild(pi, { ...setup, providers: await kept.musterProviders }, host);
}

/** Takes exactly these bytes from stdin, and leaves the commands behind them to pi. */
async function readProviders(bytes: number): Promise<Providers> {
  const text = Buffer.alloc(bytes);
  for (let filled = 0; filled < bytes; ) {
    try {
      const count = readSync(0, text, filled, bytes - filled, null);
      if (count === 0) throw new Error("the supervisor has gone");
      filled += count;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
      await setTimeout(1);
    }
  }
  return bytes > 0 ? JSON.parse(text.toString()) : {};
}
