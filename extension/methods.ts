/** The server's methods that the extension calls. */

import type { RunDocument } from "./generated/document.ts";

/** What the server needs to know of the pi that it serves. */
export interface HostContext {
  cwd?: string;
  model?: string;
  thinking?: string;
  sessionFile?: string;
  projectTrusted?: boolean;
  piCommand?: string[];
}

export interface Methods {
  initialize: { params: HostContext; result: unknown };
  "host.warm": { params: { cwd: string }; result: unknown };
  "run.start": { params: { plan: unknown }; result: RunDocument };
  "run.get": { params: { runId: string }; result: RunDocument };
  "run.wait": { params: { runId: string }; result: RunDocument };
  "run.stop": { params: { runId: string }; result: unknown };
  "run.subscribe": { params: { runId: string }; result: string | number };
}
