// Moves what a fork changes in its parent's system prompt and tools to after the inherited conversation.

import type { SystemMessage } from "@earendil-works/pi-ai";
import { describeToolChanges, IndirectCalls } from "./fork-tools.ts";
import { type Message, userMessage } from "./messages.ts";
import { ai } from "./pi.ts";

/** The role of the message that has the changes. Few models take a system message in mid-conversation. */
export type Delivery = "system" | "user";

type Sections = NonNullable<SystemMessage["sections"]>;

/** The same messages always give the same result, so each request of the fork also begins as its last did. */
export function keepPrefix(inherited: Message[], own: Message[], delivery: Delivery): Message[] {
  const known: Sections = { ...ai.getCurrentSystemMessage(inherited)?.sections };
  const calls = new IndirectCalls();
  const rewritten = own.flatMap((message) => {
    if (message.role !== "system") return calls.asWritten(message);
    const sections = news(message.sections ?? {}, known);
    Object.assign(known, sections);
    if (delivery === "system") return { ...message, sections };
    calls.add(message.toolsAdded ?? []);
    const text = [...describeSections(sections), ...describeToolChanges(message)].join("\n\n");
    return text === "" ? [] : userMessage(text, message.timestamp);
  });
  return [...inherited, ...rewritten];
}

/** Leaves out the list of tools, which are told of anyway, and files that a worktree only has under another path. */
function news(changed: Sections, known: Sections): Sections {
  const withoutPaths = (text?: string | null) => text?.replace(/ path="[^"]*">$|<location>.*<\/location>$/gm, "");
  const isNews = ([name, text]: [string, string | null]) =>
    name !== "tools" && withoutPaths(text) !== withoutPaths(known[name]);
  return Object.fromEntries(Object.entries(changed).filter(isNews));
}

function describeSections(sections: Sections): string[] {
  const texts = Object.values(sections).filter((text) => text !== null);
  const dropped = Object.keys(sections).filter((name) => sections[name] === null);
  return [
    ...(texts.length > 0
      ? ["These are your own instructions. They take precedence over the system prompt.", ...texts]
      : []),
    ...(dropped.length > 0 ? [`These sections of the system prompt do not apply to you: ${dropped.join(", ")}.`] : []),
  ];
}
