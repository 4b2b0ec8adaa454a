/** The pauses between attempts to reach a server that has died, or is busy. */

import { setTimeout } from "node:timers/promises";

const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 30_000;
/** An attempt that lasted this long did not fail at starting, so the count begins again. */
const STEADY_MS = 10_000;

export class Retry {
  /** How many attempts in a row have failed quickly. */
  failures = 0;
  #began = Date.now();

  /** Call it after a failed attempt. With `ref: false`, the pause does not keep a headless pi from exiting. */
  async pause(options: { ref: boolean }): Promise<void> {
    if (Date.now() - this.#began > STEADY_MS) this.failures = 0;
    await setTimeout(Math.min(FIRST_PAUSE_MS * 2 ** this.failures++, LONGEST_PAUSE_MS), undefined, options);
    this.#began = Date.now();
  }
}
