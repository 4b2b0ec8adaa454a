/** The slash commands. */

import type { ExtensionAPI, ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import { total } from "./account.ts";
import { sendToBackground } from "./background.ts";
import { errorText } from "./connection.ts";
import type { Conversation } from "./conversation.ts";
import type { Command } from "./index.ts";
import { launch } from "./launch.ts";
import { clip, dollars, oneLine, printable, tokens } from "./views/format.ts";
import { inspect } from "./views/inspector/index.ts";

export interface Invocation {
  text: string;
  pi: ExtensionAPI;
  ctx: ExtensionCommandContext;
  conversation: Conversation;
}

/** Each returns what the user is told, if anything. */
const HANDLERS: Record<Command, (invocation: Invocation) => Promise<string | undefined>> = {
  async subagents({ ctx, conversation }) {
    if (ctx.mode !== "tui") throw new Error("The inspector needs pi's interactive mode. Use `muster watch`.");
    await inspect(ctx, conversation);
    return undefined;
  },

  "subagents-background": ({ conversation }) => sendToBackground(conversation),

  run: launch,

  async "subagent-cost"({ conversation }) {
    const { own } = conversation.runs;
    await conversation.load(own.filter((run) => !run.document));
    const rows = own.flatMap(({ id, document, account }) => {
      const usage = document?.usage ?? account?.billed;
      return usage
        ? [
            {
              usage,
              name: document
                ? `${id}  ${document.state}  ${clip(oneLine(document.name ?? document.task ?? ""), 40)}`
                : id,
            },
          ]
        : [];
    });
    const sum = { usage: total(rows.map((row) => row.usage)), name: "in all" };
    return [...rows, sum]
      .map(
        ({ usage, name }) =>
          `${dollars(usage.cost).padStart(8)}  ${tokens(usage.input + usage.output + usage.cacheWrite).padStart(9)}  ${name}`,
      )
      .join("\n");
  },

  async "subagents-doctor"({ ctx, conversation }) {
    const { checks } = await (await conversation.server.connect(ctx)).call("host.doctor", {});
    return checks.map(({ health, name, detail }) => `${health.padEnd(8)}${name}: ${detail}`).join("\n");
  },
};

export async function perform(command: Command, invocation: Invocation): Promise<void> {
  const { ctx } = invocation;
  const say = (text: string, level: "info" | "error") =>
    ctx.hasUI ? ctx.ui.notify(printable(text), level) : process.stderr.write(`${printable(text)}\n`);
  try {
    const text = await HANDLERS[command](invocation);
    if (text) say(text, "info");
  } catch (error) {
    say(errorText(error), "error");
  }
}
