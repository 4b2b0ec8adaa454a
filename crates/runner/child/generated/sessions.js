import { ChildProcess } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
const MARKER = "MUSTER_CHILD=";
const state = globalThis;
export function recordSessions() {
    const { MUSTER_SESSIONS: folder, MUSTER_CHILD: ownMarker = "" } = process.env;
    if (!folder || state.musterRecordsSessions)
        return;
    state.musterRecordsSessions = true;
    const prototype = ChildProcess.prototype;
    const { spawn } = prototype;
    prototype.spawn = function (options) {
        const outcome = spawn.call(this, options);
        if (!options.detached || this.pid === undefined)
            return outcome;
        const file = join(folder, String(this.pid));
        const marker = options.envPairs?.findLast((pair) => pair.startsWith(MARKER))?.slice(MARKER.length) ?? ownMarker;
        const record = () => {
            try {
                writeFileSync(file, marker);
            }
            catch {
            }
        };
        record();
        this.once("exit", record);
        return outcome;
    };
}
