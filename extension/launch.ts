/** `/run`: starts an agent or a saved plan in the background. */

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import type { Invocation } from "./commands.ts";
import type { Conversation } from "./conversation.ts";
import type { PlanSummary } from "./generated/protocol.ts";
import { oneLine } from "./views/format.ts";

/** `NAME=VALUE`, where the value is a word, a quoted text or a JSON list. */
const ARGUMENT = /^([\w-]+)=("(?:[^"\\]|\\.)*"|\[.*?\](?=\s|$)|\S*)\s*/s;

export async function launch({ text, pi, ctx, conversation }: Invocation): Promise<string> {
  const [, name = "", rest = ""] = /^(\S*)\s*(.*)$/s.exec(text.trim()) ?? [];
  const connection = await conversation.server.connect(ctx);
  const { agents, plans = [] } = await connection.call("agent.list", {});
  // An agent keeps its name, so that a project's plan cannot stand in for it.
  const isAgent = agents.some((agent) => agent.name === name || agent.aliases.includes(name));
  const plan = isAgent ? undefined : plans.find((saved) => saved.name === name);
  if (!plan && !rest) {
    const menu = await connection.call("tool.menu", {});
    return `Usage: /run AGENT TASK, or /run PLAN [NAME=VALUE…] [TASK]\n${menu.text}`;
  }
  const work = plan ? planCall(plan, rest) : { agent: name, task: rest };
  const { delivery } = await conversation.begin(ctx, { ...work, async: true });
  const id = delivery.runs[0]?.runId;
  // The model gets the result, and so must know the question.
  const content = `The user has started ${name} in the background, as run ${id}. Its task, not yours: ${rest || name}`;
  pi.sendMessage({ customType: "muster-launch", content, display: false }, { triggerTurn: false });
  return `Started ${name} as run ${id}. /subagents shows it.`;
}

function planCall(plan: PlanSummary, written: string): Record<string, unknown> {
  const args: Record<string, unknown> = {};
  let task = written;
  const takes = (name: string) => plan.isScript || Object.hasOwn(plan.args, name);
  for (let found = ARGUMENT.exec(task); found?.[1] && takes(found[1]); found = ARGUMENT.exec(task)) {
    const value = found[2] ?? "";
    args[found[1]] = /^["[]/.test(value) ? parse(found[1], value) : value;
    task = task.slice(found[0].length);
  }
  return { workflow: plan.name, args, task };
}

function parse(name: string, json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    throw new Error(`The value of ${name} is not JSON. Write it as "two words" or ["a", "b"].`);
  }
}

/** The names that begin with the first word, while that is being typed. */
export async function complete(
  typed: string,
  conversation: Conversation,
  ctx: ExtensionContext,
): Promise<AutocompleteItem[] | null> {
  if (/\s/.test(typed)) return null;
  const { agents, plans = [] } = await (await conversation.server.connect(ctx)).call("agent.list", {});
  const described = [
    ...agents,
    ...plans.map(({ name, description }) => ({ name, description: `plan: ${description}` })),
  ];
  return described
    .filter(({ name }) => name.toLowerCase().startsWith(typed.toLowerCase()))
    .map(({ name, description }) => ({ value: `${name} `, label: oneLine(name), description: oneLine(description) }));
}
