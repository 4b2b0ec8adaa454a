/** Makes JavaScript's own globals repeatable, and adds the few of the web's that scripts use. */

import { copy, endRace, log, world } from "./host.ts";

const SystemDate = Date;
const URL_PARTS =
  /^([a-z][a-z\d+.-]*:)\/\/(?:[^/?#@]*@)?(\[[^\]]+\]|[^/?#:\s]+)(?::(\d*))?(\/[^?#]*)?(\?[^#]*)?(#.*)?$/i;

export function install(seed: string, hasClock: boolean): void {
  const refuse = (what: string) => () => {
    throw new Error(`${what} is not there in a script with \`meta\`; pass the value in \`args\``);
  };
  const now = hasClock ? () => world.moment.now : refuse("the clock");
  Math.random = hasClock ? randomFrom(seed) : refuse("Math.random()");
  SystemDate.now = now;
  const StillDate = new Proxy(SystemDate, {
    construct: (date, given, target) => Reflect.construct(date, given.length > 0 ? given : [now()], target),
    apply: () => new SystemDate(now()).toString(),
  });
  SystemDate.prototype.constructor = StillDate;
  // Garbage collection would show through these.
  for (const name of ["WeakRef", "FinalizationRegistry"]) Reflect.deleteProperty(globalThis, name);
  Reflect.deleteProperty(globalThis, "performance");
  Object.assign(globalThis, {
    Date: StillDate,
    performance: { now },
    console: { log, info: log, warn: log, error: log, debug: log },
    structuredClone: copy,
    URL: ReadOnlyUrl,
  });
  for (const name of ["race", "any", "all"] as const) {
    const original: (promises: unknown[]) => Promise<unknown> = Promise[name].bind(Promise);
    const watched = (promises: unknown[]) =>
      original(promises).then(
        (value) => {
          if (name !== "all") endRace();
          return value;
        },
        (reason) => {
          endRace();
          throw reason;
        },
      );
    Object.assign(Promise, { [name]: watched });
  }
}

/** A linear congruential generator with Knuth's constants, whose top 53 bits are used. */
function randomFrom(seed: string): () => number {
  let state = [...seed].reduce((sum, letter) => sum * 131n + BigInt(letter.charCodeAt(0)), 0n);
  return () => {
    state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n);
    return Number(state >> 11n) / 2 ** 53;
  };
}

/** The parts of an absolute URL. Scripts use them to tell their sources apart. */
function ReadOnlyUrl(text: unknown): object {
  const parts = URL_PARTS.exec(String(text).trim());
  if (!parts) throw new TypeError(`Invalid URL: ${text}`);
  const [, scheme = "", name = "", port = "", pathname = "/", search = "", hash = ""] = parts;
  const [protocol, hostname] = [scheme.toLowerCase(), name.toLowerCase()];
  const host = port ? `${hostname}:${port}` : hostname;
  const origin = `${protocol}//${host}`;
  const href = origin + pathname + search + hash;
  const asText = { toString: () => href, toJSON: () => href };
  return Object.freeze({ protocol, hostname, port, host, origin, pathname, search, hash, href, ...asText });
}
