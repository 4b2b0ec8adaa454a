// Records the session of each command that pi detaches, so that muster finds what it leaves running. Only a shim that
// cannot adopt orphans asks for that, as on macOS. crates/platform has the reader, in `sessions.rs`.

import { ChildProcess } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

interface SpawnOptions {
  detached?: boolean;
  envPairs?: string[];
}

const MARKER = "MUSTER_CHILD=";

/** pi loads a process's extension again for a new session. */
const state = globalThis as { musterRecordsSessions?: true };

export function recordSessions(): void {
  const { MUSTER_SESSIONS: folder, MUSTER_CHILD: ownMarker = "" } = process.env;
  if (!folder || state.musterRecordsSessions) return;
  state.musterRecordsSessions = true;
  const prototype = ChildProcess.prototype as unknown as { spawn(options: SpawnOptions): unknown };
  const { spawn } = prototype;
  prototype.spawn = function (this: ChildProcess, options) {
    const outcome = spawn.call(this, options);
    if (!options.detached || this.pid === undefined) return outcome;
    const file = join(folder, String(this.pid));
    const marker = options.envPairs?.findLast((pair) => pair.startsWith(MARKER))?.slice(MARKER.length) ?? ownMarker;
    const record = (): void => {
      try {
        writeFileSync(file, marker);
      } catch {
        // Its processes can still be found by their parents and their markers.
      }
    };
    record();
    this.once("exit", record);
    return outcome;
  };
}
