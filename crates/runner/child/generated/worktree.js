import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { sdk } from "./pi.js";
import { has } from "./pi-internals.js";
const WRITERS = ["edit", "write"];
const READERS = ["read", "grep", "find", "ls"];
const MAX_LINKS = 40;
const IS_WINDOWS = process.platform === "win32";
const SHELL_DRIVE = /^\/(?:mnt\/|cygdrive\/)?([a-z])(?:\/|$)(?!.*\\)/i;
export function fileOfCall(tool, input, cwd, roots) {
    const written = "path" in input ? input.path : undefined;
    if (typeof written !== "string" || ![...WRITERS, ...READERS].includes(tool))
        return undefined;
    const path = realPath(resolve(cwd, expanded(written)));
    if (WRITERS.includes(tool))
        return { path, access: "write" };
    const isUncopied = contains(roots.checkout, path) && existsSync(path) && !existsSync(join(roots.path, relative(roots.checkout, path)));
    return { path, access: isUncopied ? "read_uncopied" : "read" };
}
export function contextFiles(found, roots) {
    if (!has("loadProjectContextFiles"))
        return found;
    const above = sdk.loadProjectContextFiles({ cwd: dirname(roots.checkout), agentDir: sdk.getAgentDir() });
    return [...above, ...found.filter(({ path }) => contains(roots.path, path))];
}
function expanded(written) {
    const path = written.replace(/^@/, "").replace(/[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g, " ");
    if (path === "~" || path.startsWith("~/") || path.startsWith(`~${sep}`))
        return join(homedir(), path.slice(1));
    if (IS_WINDOWS && SHELL_DRIVE.test(path))
        return path.replace(SHELL_DRIVE, "$1:/");
    return path.startsWith("file://") ? fileURLToPath(path) : path;
}
function realPath(path, linksLeft = MAX_LINKS) {
    if (existsSync(path))
        return realpathSync.native(path);
    if (dirname(path) === path)
        return path;
    const folder = realPath(dirname(path), linksLeft);
    const file = join(folder, basename(path));
    const isLink = existsSync(folder) && lstatSync(folder).isDirectory() && isDanglingLink(file);
    return isLink && linksLeft > 0 ? realPath(resolve(folder, readlinkSync(file)), linksLeft - 1) : file;
}
function isDanglingLink(file) {
    return lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink() ?? false;
}
export function contains(folder, path) {
    const inside = relative(folder, path);
    return inside.split(sep)[0] !== ".." && !isAbsolute(inside);
}
