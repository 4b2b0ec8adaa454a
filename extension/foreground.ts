/** Follows one run to its end. */

import type { Connection } from "./connection.ts";
import type { Document } from "./generated/protocol.ts";

const REFRESH_MS = 250;

export interface Watcher {
  /** Stops the run. What it has produced is still returned. */
  signal: AbortSignal | undefined;
  onProgress(run: Document): void;
}

export async function follow(connection: Connection, runId: string, watcher: Watcher): Promise<Document> {
  // These calls fail only when the server is gone, which `run.wait` reports.
  const stop = () => void connection.call("run.stop", { runId }).catch(() => {});
  const progress = throttle(() => connection.call("run.get", { runId }), watcher.onProgress);

  if (watcher.signal?.aborted) stop();
  watcher.signal?.addEventListener("abort", stop);
  const subscribed = connection.subscribe({ runId }, progress.request).catch(() => undefined);
  try {
    return await connection.call("run.wait", { runId });
  } finally {
    progress.end();
    watcher.signal?.removeEventListener("abort", stop);
    void subscribed.then((stopListening) => stopListening?.());
  }
}

/** Turns any number of requests into one `fetch` per interval, and delivers nothing after `end`. */
function throttle<T>(fetch: () => Promise<T>, deliver: (value: T) => void): { request(): void; end(): void } {
  let timer: NodeJS.Timeout | undefined;
  let ended = false;
  const refresh = () => {
    timer = undefined;
    fetch()
      .then((value) => ended || deliver(value))
      .catch(() => {});
  };
  return {
    request() {
      if (!ended) timer ??= setTimeout(refresh, REFRESH_MS);
    },
    end() {
      ended = true;
      clearTimeout(timer);
    },
  };
}
