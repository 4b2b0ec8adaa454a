// What differs between the two hosts, for the code that runs in both.

import type { Ending } from "./protocol.ts";

export interface Host {
  /** Adds a warning to the run, once however many children give it. */
  warn(text: string): void;
  /** Ends the child. The run decides whether it goes on elsewhere. */
  end(ending: Ending, reason: string): void;
}

/** Writes to the supervisor. pi has pointed stdout's own `write` at stderr, but the inherited one is untouched. */
export const write = (Object.getPrototypeOf(process.stdout) as typeof process.stdout).write.bind(process.stdout);
