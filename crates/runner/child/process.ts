// The extension of a child that has a pi process to itself.

import { readFileSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { dropUngatedRetries, installChild } from "./child.ts";
import { type Host, write } from "./host.ts";
import { sdk } from "./pi.ts";
import type { Setup } from "./protocol.ts";

const host: Host = {
  warn: (text) => write(`${JSON.stringify({ type: "muster_warning", text })}\n`),
  end: (type, text) => write(`${JSON.stringify({ type, text })}\n`),
};

export default function processChild(pi: ExtensionAPI): void {
  const file = process.env.MUSTER_SETUP;
  if (file === undefined) throw new Error("MUSTER_SETUP is not set: this extension is for muster's own use");
  const setup = JSON.parse(readFileSync(file, "utf8")) as Setup;
  dropUngatedRetries(sdk.SettingsManager.prototype, setup);
  installChild(pi, setup, host);
}
