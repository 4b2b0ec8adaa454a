// What a child in a worktree needs from inside pi: the true path of each file tool's call, and the instructions
// that lie above the checkout.

import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { sdk } from "./pi.ts";
import { has } from "./pi-internals.ts";
import type { FileAccess, WorktreeRoots } from "./protocol.ts";

interface ContextFile {
  path: string;
  content: string;
}

const WRITERS = ["edit", "write"];
const READERS = ["read", "grep", "find", "ls"];
const MAX_LINKS = 40;
const IS_WINDOWS = process.platform === "win32";
/** A drive as Git Bash, Cygwin and WSL name it. */
const SHELL_DRIVE = /^\/(?:mnt\/|cygdrive\/)?([a-z])(?:\/|$)(?!.*\\)/i;

/** The file that a call of one of pi's file tools is about. */
export function fileOfCall(
  tool: string,
  input: object,
  cwd: string,
  roots: WorktreeRoots,
): { path: string; access: FileAccess } | undefined {
  const written = "path" in input ? input.path : undefined;
  if (typeof written !== "string" || ![...WRITERS, ...READERS].includes(tool)) return undefined;
  const path = realPath(resolve(cwd, expanded(written)));
  if (WRITERS.includes(tool)) return { path, access: "write" };
  const isUncopied =
    contains(roots.checkout, path) && existsSync(path) && !existsSync(join(roots.path, relative(roots.checkout, path)));
  return { path, access: isUncopied ? "read_uncopied" : "read" };
}

/** The instructions that a child in the checkout would have, with the worktree's own in place of the checkout's. */
export function contextFiles(found: ContextFile[], roots: WorktreeRoots): ContextFile[] {
  if (!has("loadProjectContextFiles")) return found;
  const above = sdk.loadProjectContextFiles({ cwd: dirname(roots.checkout), agentDir: sdk.getAgentDir() });
  return [...above, ...found.filter(({ path }) => contains(roots.path, path))];
}

/** The spellings that pi's file tools accept besides a plain path. */
function expanded(written: string): string {
  const path = written.replace(/^@/, "").replace(/[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g, " ");
  if (path === "~" || path.startsWith("~/") || path.startsWith(`~${sep}`)) return join(homedir(), path.slice(1));
  if (IS_WINDOWS && SHELL_DRIVE.test(path)) return path.replace(SHELL_DRIVE, "$1:/");
  return path.startsWith("file://") ? fileURLToPath(path) : path;
}

/** Also resolves a path that does not exist yet, and a link to one. */
function realPath(path: string, linksLeft = MAX_LINKS): string {
  // Only the native one gives a name its true case, and a short name its long form.
  if (existsSync(path)) return realpathSync.native(path);
  // A drive that does not exist.
  if (dirname(path) === path) return path;
  const folder = realPath(dirname(path), linksLeft);
  const file = join(folder, basename(path));
  const isLink = existsSync(folder) && lstatSync(folder).isDirectory() && isDanglingLink(file);
  return isLink && linksLeft > 0 ? realPath(resolve(folder, readlinkSync(file)), linksLeft - 1) : file;
}

function isDanglingLink(file: string): boolean {
  return lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink() ?? false;
}

export function contains(folder: string, path: string): boolean {
  const inside = relative(folder, path);
  return inside.split(sep)[0] !== ".." && !isAbsolute(inside);
}
