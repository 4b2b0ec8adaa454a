// pi loads parts of itself on first use, by names that differ in each release. So a running pi may not outlast an upgrade.

import { realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Host } from "./host.ts";

export const REPLACED = "pi's files have been replaced since it started";
const MISSING_FILE = /Cannot find (module|package)|MODULE_NOT_FOUND|ENOENT/;

const script = process.argv[1] ?? "";
/** Bun gives the script inside a compiled program a path like this. */
const isOneBinary = script.startsWith("/$bunfs/");
const stampAtStart = stamp();

export function piWasReplaced(): boolean {
  return stamp() !== stampAtStart;
}

/** A child that misses one of the old pi's files goes on in the new pi, once its turn's tools have finished. */
export function leaveReplacedPi(pi: ExtensionAPI, host: Host): void {
  pi.on("turn_end", ({ message, toolResults }) => {
    const ofTools = toolResults.filter(({ isError }) => isError).map(({ content }) => JSON.stringify(content));
    const errors = [message.role === "assistant" ? (message.errorMessage ?? "") : "", ...ofTools];
    if (errors.some((error) => MISSING_FILE.test(error)) && piWasReplaced()) host.end("muster_outdated", REPLACED);
  });
}

/** The identity of pi's entry and of its bundle. It is empty while they are missing. */
function stamp(): string {
  try {
    const entry = isOneBinary ? process.execPath : realpathSync(script);
    const found = [entry, join(dirname(entry), "chunks")].map((path) => statSync(path, { throwIfNoEntry: false }));
    return JSON.stringify([entry, ...found.map((file) => file && [file.ino, file.mtimeMs, file.birthtimeMs])]);
  } catch {
    return "";
  }
}
