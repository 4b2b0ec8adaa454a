/** The program that this extension is loaded in: pi with its flags, or another that embeds pi's SDK. */

import { existsSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type ExtensionContext, getPackageDir, parseArgs } from "@earendil-works/pi-coding-agent";
import { PACKAGE_ROOT } from "./binary.ts";
import type { Methods } from "./connection.ts";

type Context = Methods["initialize"]["params"];

interface Manifest {
  piConfig?: { name?: string };
  bin?: Record<string, string>;
}

/** pi takes anything else for a path. */
const PACKAGE_SOURCE = /^\s*(npm|git|github|https?|ssh|builtin):/;
const OWN_PATHS = ["", "extension", "extension/index.ts"].map((path) => realPath(join(PACKAGE_ROOT, path)));
const START_FOLDER = process.cwd();

const script = realPath(process.argv[1] ?? "");
const isPisScript =
  /^(cli|rpc-entry)\.[jt]s$/.test(basename(script)) &&
  ["..", "../.."].some((up) => manifest(join(dirname(script), up)).piConfig);
// pi's entry points name the process, also when they are compiled or a launcher imports them.
const hasPisTitle = process.title.replace(/-rpc$/, "") === (manifest(getPackageDir()).piConfig?.name ?? "pi");

export const isEmbedded = !isPisScript && !hasPisTitle;

/** Print mode, JSON mode, and the SDK's default: nothing starts a turn once the model has answered. */
export function isHeadless(ctx: ExtensionContext): boolean {
  return ctx.mode !== "tui" && ctx.mode !== "rpc";
}

/** Never a program that only embeds pi. Without a command, the server takes the pi on `PATH`. */
export function piCommand(): Context["piCommand"] {
  if (isPisScript) return [process.execPath, script];
  if (hasPisTitle && script.startsWith("/$bunfs/")) return [process.execPath];
  const { piConfig, bin = {} } = manifest(getPackageDir());
  const entry = Object.values(bin).map((path) => join(getPackageDir(), path))[0];
  // The executable of an Electron app, or of a compiled one, is that app.
  const runtime = /^(node|bun)(js)?[-\d.]*$/.test(basename(process.execPath)) ? process.execPath : "node";
  return piConfig && entry && existsSync(entry) ? [runtime, entry] : undefined;
}

/** The flags that children inherit. Those of a program that embeds pi are its own. */
export function inheritedFlags(): Pick<Context, "extensions" | "ambientExtensions" | "mcp"> {
  if (isEmbedded) return {};
  const { extensions = [], noExtensions, noMcp } = parseArgs(process.argv.slice(2));
  return {
    extensions: extensions.map(absolute).filter((source) => !isMuster(source)),
    ambientExtensions: noExtensions ? "off" : "on",
    mcp: noMcp ? "off" : "on",
  };
}

function absolute(source: string): string {
  if (PACKAGE_SOURCE.test(source)) return source;
  if (source.startsWith("file://")) return fileURLToPath(source);
  return resolve(
    START_FOLDER,
    source.replace(/^~(?=\/|$)/, () => homedir()),
  );
}

/** pi installs a package in a folder of its name. */
function isMuster(source: string): boolean {
  if (!PACKAGE_SOURCE.test(source)) return OWN_PATHS.includes(realPath(source));
  const name = /([^:/@#]+?)(\.git)?\/?([@#][^/:]*)?$/.exec(source)?.[1];
  return name === basename(PACKAGE_ROOT);
}

function realPath(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

function manifest(folder: string): Manifest {
  try {
    return JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  } catch {
    return {};
  }
}
