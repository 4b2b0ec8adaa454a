#!/usr/bin/env node
/** The `muster` command of the npm package. It runs the binary in this platform's own package. */

import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { constants } from "node:os";

const PACKAGE = `pi-muster-${process.platform}-${process.arch}`;
const IS_WINDOWS = process.platform === "win32";

function findBinary() {
  try {
    return createRequire(import.meta.url).resolve(`${PACKAGE}/bin/muster${IS_WINDOWS ? ".exe" : ""}`);
  } catch {
    console.error(`muster's binary is missing, as ${PACKAGE} is not installed.`);
    console.error("Install pi-muster again, without --omit=optional. If there is no such package, build from source.");
    process.exit(1);
  }
}

const [binary, args] = [findBinary(), process.argv.slice(2)];
// Then no Node stays between muster and whoever signals it. Windows and Node before 22.15 cannot do this.
if (!IS_WINDOWS) process.execve?.(binary, [binary, ...args], process.env);

const muster = spawn(binary, args, { stdio: "inherit" });
// On Windows, muster gets Ctrl-C from the console, and `kill` would end it at once.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => IS_WINDOWS || muster.kill(signal));
muster.on("error", (error) => console.error(`Cannot start ${binary}: ${error.message}`));
muster.on("close", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
