/** Keeps the server's accounts in pi's session, so that they outlive the server, `/reload` and pi itself. */

import type { Usage as PiUsage } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Account, Charge, Usage } from "./generated/protocol.ts";

const ENTRY_TYPE = "muster-run";

/** A fork copies a session's entries, but is not the parent of its runs. The session's ID tells them apart. */
type Entry = Account & { sessionId: string };

/** Every stored account of this session, the oldest first. */
export function loadAccounts({ sessionManager }: ExtensionContext): Account[] {
  return sessionManager.getEntries().flatMap((entry) => {
    const stored = entry.type === "custom" && entry.customType === ENTRY_TYPE && (entry.data as Entry);
    return stored && stored.sessionId === sessionManager.getSessionId() ? [stored] : [];
  });
}

export function saveAccount(pi: ExtensionAPI, sessionId: string, account: Account): void {
  pi.appendEntry(ENTRY_TYPE, { ...account, sessionId } satisfies Entry);
}

/** Adds to pi's total what no tool result carries. */
export function addCharges(pi: ExtensionAPI, charges: Charge[]): void {
  for (const { runId, usage } of charges) {
    pi.appendUsage({ kind: "subagent", provider: "muster", model: "subagents", usage: piUsage(usage), note: runId });
  }
}

export function total(parts: Usage[]): Usage {
  const sum: Usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, cost: 0, turns: 0 };
  for (const field of Object.keys(sum) as (keyof Usage)[]) {
    for (const part of parts) sum[field] += part[field];
  }
  return sum;
}

/** The document has one figure for cost, so pi's breakdown stays at zero. */
export function piUsage({ input, output, cacheRead, cacheWrite, cost }: Usage): PiUsage {
  const totalTokens = input + output + cacheRead + cacheWrite;
  const breakdown = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: cost };
  return { input, output, cacheRead, cacheWrite, totalTokens, cost: breakdown };
}
