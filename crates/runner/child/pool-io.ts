// The pool's pipes. Each line is a child's number, a space, and JSON.

import { once } from "node:events";
import { write } from "./host.ts";
import type { Command, Control } from "./protocol.ts";

/** What a pooled child is started with. */
export type Launch = Omit<Extract<Control, { type: "open" }>, "type">;
/** The commands that go to a child's session. */
export type SessionCommand = Exclude<Command, { type: "extension_ui_response" }>;
export type PoolCommand = Command | Control;

/** The number of the pool itself. */
export const HOST = 0;

const { stdin, stdout } = process;
let unsent = "";
let isConnected = true;
let draining: Promise<void> | undefined;

/** Each write wakes the supervisor, so the lines of one turn of the event loop go together. */
export function send(tag: number, message: object): void {
  if (unsent === "") setImmediate(flush);
  unsent += `${tag} ${JSON.stringify(message)}\n`;
}

export function flush(): void {
  if (unsent !== "" && isConnected) write(unsent);
  unsent = "";
}

/** Something to wait for, if the supervisor is behind with its reading. */
export function backPressure(): Promise<void> | undefined {
  if (stdout.writableNeedDrain && isConnected) {
    draining ??= once(stdout, "drain").then(() => {
      draining = undefined;
    });
  }
  return draining;
}

/** Reads until either pipe closes, and then calls `onEnd`. Not readline, which also splits on U+2028. */
export function readCommands(handle: (tag: number, command: PoolCommand) => void, onEnd: () => void): void {
  let partial = "";
  stdin.setEncoding("utf8");
  stdin.on("data", (chunk: string) => {
    const lines = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) {
      const space = line.indexOf(" ");
      handle(Number(line.slice(0, space)), JSON.parse(line.slice(space + 1)) as PoolCommand);
    }
  });
  const disconnect = (): void => {
    if (!isConnected) return;
    isConnected = false;
    onEnd();
  };
  stdin.on("end", disconnect);
  stdout.on("error", disconnect);
}
