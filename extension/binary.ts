/** Finds the `muster` binary. */

import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const PACKAGE_ROOT = dirname(dirname(fileURLToPath(import.meta.url)));

/** `MUSTER_BIN`, else a build inside this package, else the name to look up on `PATH`. */
export function findBinary(): string {
  const chosen = process.env.MUSTER_BIN;
  if (chosen) return chosen.includes("/") ? resolve(chosen) : chosen;
  const builds = ["release", "debug"].map((profile) => join(PACKAGE_ROOT, "target", profile, "muster"));
  return builds.find((build) => existsSync(build)) ?? "muster";
}

/** Why `binary` did not start, and the fix. */
export function cannotStart(binary: string, cause: Error): Error {
  const fix = process.env.MUSTER_BIN
    ? "Set MUSTER_BIN to the muster binary, or unset it, and restart pi."
    : `Run \`cargo build --release\` in ${PACKAGE_ROOT}, or put muster on PATH, or set MUSTER_BIN.`;
  return new Error(`Cannot start ${binary} (${cause.message}). ${fix}`, { cause });
}
