/** Builds `bin/muster`. npm runs this when pi installs or updates the package from git. */

import { spawnSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const ROOT = dirname(dirname(fileURLToPath(import.meta.url)));
const OLDEST_RUST = /^rust-version = "(.+)"$/m.exec(readFileSync(join(ROOT, "Cargo.toml"), "utf8"))[1];

function refuse(problem, fix) {
  console.error(`\nmuster cannot be built: ${problem}.\n${fix}, and try again.`);
  console.error("Or install a release archive, which needs no Rust: see docs/install.md in muster's repository.\n");
  process.exit(1);
}

function checkRust() {
  const asked = spawnSync("cargo", ["--version"], { cwd: ROOT, encoding: "utf8" });
  const getRust = `Install Rust ${OLDEST_RUST} or later (https://rustup.rs)`;
  if (asked.error?.code === "ENOENT") refuse("`cargo` is not on PATH", getRust);
  if (asked.status !== 0)
    refuse(`\`cargo --version\` failed (${asked.error?.message ?? asked.stderr.trim()})`, getRust);
  const version = /\d+\.\d+\.\d+/.exec(asked.stdout)?.[0];
  if (version && version.localeCompare(OLDEST_RUST, "en", { numeric: true }) < 0) {
    refuse(`it needs Rust ${OLDEST_RUST} or later, and cargo is ${version}`, "Run `rustup update`");
  }
}

function build() {
  console.error("Building muster. This takes a few minutes.");
  // pi cleans the clone before each update, so what Cargo leaves in it could never be used again.
  const scratch = join(ROOT, "target", "postinstall");
  const install = ["install", "--locked", "--path", "crates/cli", "--root", ROOT, "--no-track", "--force"];
  const env = { CARGO_TARGET_DIR: scratch, ...process.env };
  const { status } = spawnSync("cargo", install, { cwd: ROOT, env, stdio: "inherit" });
  rmSync(scratch, { recursive: true, force: true });
  if (status !== 0) {
    refuse("cargo failed", "It needs a C compiler (`cc`) and access to crates.io. Fix what it reports above");
  }
}

if (process.env.MUSTER_BIN) {
  console.error(`muster is not built, because MUSTER_BIN is set: pi will use ${process.env.MUSTER_BIN}.`);
} else {
  checkRust();
  build();
}
