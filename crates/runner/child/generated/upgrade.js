import { realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
export const REPLACED = "pi's files have been replaced since it started";
const MISSING_FILE = /Cannot find (module|package)|MODULE_NOT_FOUND|ENOENT/;
const script = process.argv[1] ?? "";
const isOneBinary = script.startsWith("/$bunfs/");
const stampAtStart = stamp();
export function piWasReplaced() {
    return stamp() !== stampAtStart;
}
export function leaveReplacedPi(pi, host) {
    pi.on("turn_end", ({ message, toolResults }) => {
        const ofTools = toolResults.filter(({ isError }) => isError).map(({ content }) => JSON.stringify(content));
        const errors = [message.role === "assistant" ? (message.errorMessage ?? "") : "", ...ofTools];
        if (errors.some((error) => MISSING_FILE.test(error)) && piWasReplaced())
            host.end("muster_outdated", REPLACED);
    });
}
function stamp() {
    try {
        const entry = isOneBinary ? process.execPath : realpathSync(script);
        const found = [entry, join(dirname(entry), "chunks")].map((path) => statSync(path, { throwIfNoEntry: false }));
        return JSON.stringify([entry, ...found.map((file) => file && [file.ino, file.mtimeMs, file.birthtimeMs])]);
    }
    catch {
        return "";
    }
}
