/** Finds the `muster` binary. */

import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const PACKAGE_ROOT = dirname(dirname(fileURLToPath(import.meta.url)));
const THIS_PLATFORM = `${process.platform}-${process.arch}`;
const FILE_NAME = process.platform === "win32" ? "muster.exe" : "muster";

/** A developer's own builds, and then the one that came with the package. */
const FOLDERS = ["target/release", "target/debug", "bin"];

/** `MUSTER_BIN`, else a build that came with this package, else the name to look up on `PATH`. */
export function findBinary(): string {
  const chosen = process.env.MUSTER_BIN;
  if (chosen) return basename(chosen) === chosen ? chosen : resolve(chosen);
  const builds = foreignPlatform() ? [] : FOLDERS.map((folder) => join(PACKAGE_ROOT, folder, FILE_NAME));
  return builds.find((build) => existsSync(build)) ?? inPlatformPackage() ?? "muster";
}

/** From npm's registry, the binary comes in an optional dependency. */
function inPlatformPackage(): string | undefined {
  try {
    return createRequire(import.meta.url).resolve(`pi-muster-${THIS_PLATFORM}/bin/${FILE_NAME}`);
  } catch {
    return undefined;
  }
}

/** Why `binary` did not start, and the fix. */
export function cannotStart(binary: string, cause: Error): Error {
  return new Error(`Cannot start ${binary} (${cause.message}). ${fix()}`, { cause });
}

function fix(): string {
  if (process.env.MUSTER_BIN) return "Set MUSTER_BIN to the muster binary, or unset it, and restart pi.";
  const otherwise = "or put muster on PATH, or set MUSTER_BIN.";
  const foreign = foreignPlatform();
  if (foreign) return `${PACKAGE_ROOT} is the release for ${foreign}. Install one for ${THIS_PLATFORM}, ${otherwise}`;
  return existsSync(join(PACKAGE_ROOT, "Cargo.toml"))
    ? `Run \`cargo build --release\` in ${PACKAGE_ROOT}, ${otherwise}`
    : `Install ${PACKAGE_ROOT} again, ${otherwise}`;
}

/** The platform of this release, if it is another's. npm refuses such a package, but `tar` unpacks it anywhere. */
function foreignPlatform(): string | undefined {
  try {
    const { os, cpu } = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8"));
    return cpu && `${os}-${cpu}` !== THIS_PLATFORM ? `${os}-${cpu}` : undefined;
  } catch {
    return undefined;
  }
}
