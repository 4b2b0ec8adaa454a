/** What a conversation remembers of each run. It is kept in pi's session, so it outlives `/reload` and pi itself. */

import type { Usage as PiUsage } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Usage } from "./generated/protocol.ts";

const ENTRY_TYPE = "muster-run";

export const NOTHING: Usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, cost: 0, turns: 0 };

export interface Account {
  runId: string;
  /** A fork copies a session's entries, but is not the parent of its runs. */
  sessionId: string;
  /** Whether it has a supervisor of its own. */
  background: boolean;
  /** Whether the parent has yet to hear of its end. */
  open: boolean;
  /** The keys of the news that the parent has had. */
  heard: string[];
  /** What is in pi's total already. */
  billed: Usage;
}

/** The latest account of each of this session's runs, in the order of their launch. */
export function loadAccounts({ sessionManager }: ExtensionContext): Account[] {
  const latest = new Map<string, Account>();
  for (const entry of sessionManager.getEntries()) {
    const account = entry.type === "custom" && entry.customType === ENTRY_TYPE && (entry.data as Account);
    if (account && account.sessionId === sessionManager.getSessionId()) latest.set(account.runId, account);
  }
  return structuredClone([...latest.values()]);
}

export function saveAccount(pi: ExtensionAPI, account: Account): void {
  pi.appendEntry(ENTRY_TYPE, structuredClone(account));
}

/** Marks `spent` as billed, and returns the part that was not. */
export function bill(account: Account, spent: Usage): Usage {
  const due = combine(spent, account.billed, (now, before) => Math.max(0, now - before));
  account.billed = combine(spent, account.billed, Math.max);
  return due;
}

export function total(parts: Usage[]): Usage {
  return parts.reduce((sum, part) => combine(sum, part, (a, b) => a + b), NOTHING);
}

function combine(a: Usage, b: Usage, merge: (a: number, b: number) => number): Usage {
  const merged = { ...NOTHING };
  for (const field of Object.keys(merged) as (keyof Usage)[]) merged[field] = merge(a[field], b[field]);
  return merged;
}

/** The document has one figure for cost, so pi's breakdown stays at zero. */
export function piUsage({ input, output, cacheRead, cacheWrite, cost }: Usage): PiUsage {
  const totalTokens = input + output + cacheRead + cacheWrite;
  const breakdown = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: cost };
  return { input, output, cacheRead, cacheWrite, totalTokens, cost: breakdown };
}
