import { once } from "node:events";
export const HOST = 0;
const { stdin, stdout } = process;
const write = Object.getPrototypeOf(stdout).write.bind(stdout);
let unsent = "";
let draining;
export function send(tag, message) {
    if (unsent === "")
        setImmediate(flush);
    unsent += `${tag} ${JSON.stringify(message)}\n`;
}
export function flush() {
    if (unsent !== "")
        write(unsent);
    unsent = "";
}
export function backPressure() {
    if (stdout.writableNeedDrain) {
        draining ??= once(stdout, "drain").then(() => {
            draining = undefined;
        });
    }
    return draining;
}
export function readCommands(handle) {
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
    stdin.on("end", () => process.exit(0));
}
