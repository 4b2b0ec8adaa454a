import { once } from "node:events";
import { write } from "./host.js";
export const HOST = 0;
const { stdin, stdout } = process;
let unsent = "";
let isConnected = true;
let draining;
export function send(tag, message) {
    if (unsent === "")
        setImmediate(flush);
    unsent += `${tag} ${JSON.stringify(message)}\n`;
}
export function flush() {
    if (unsent !== "" && isConnected)
        write(unsent);
    unsent = "";
}
export function backPressure() {
    if (stdout.writableNeedDrain && isConnected) {
        draining ??= once(stdout, "drain").then(() => {
            draining = undefined;
        });
    }
    return draining;
}
export function readCommands(handle, onEnd) {
    let partial = "";
    stdin.setEncoding("utf8");
    stdin.on("data", (chunk) => {
        const lines = chunk.split("\n");
        lines[0] = partial + lines[0];
        partial = lines.pop() ?? "";
        for (const line of lines) {
            const space = line.indexOf(" ");
            handle(Number(line.slice(0, space)), JSON.parse(line.slice(space + 1)));
        }
    });
    const disconnect = () => {
        if (!isConnected)
            return;
        isConnected = false;
        onEnd();
    };
    stdin.on("end", disconnect);
    stdout.on("error", disconnect);
}
