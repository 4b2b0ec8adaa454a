import { setTimeout } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { PooledChild } from "./pool-child.js";
import { HOST, readCommands, send } from "./pool-io.js";
import { SharedModels } from "./pool-models.js";
import { installScopes } from "./pool-scope.js";
import { warmUp } from "./pool-warm.js";
import { recordSessions } from "./sessions.js";
const EXIT_LIMIT_MS = 16_000;
const CODEMODE_WORKERS = "1024";
export default function pool(pi) {
    pi.on("session_start", (_event, ctx) => new Promise(() => serve(ctx, pi.getSettings())));
}
function serve(ctx, http) {
    const shared = { models: new SharedModels(ctx.modelRegistry), ui: ctx.ui, http };
    const children = new Map();
    let hasWorked = false;
    if (!process.versions.bun)
        setFlagsFromString("--heap-growing-percent=50");
    process.env.PI_CODEMODE_MAX_WORKERS ||= CODEMODE_WORKERS;
    const exit = async () => {
        const closed = Promise.all([...children.values()].map((child) => child.close()));
        await Promise.race([closed.then(() => shared.models.settleCredentials()), setTimeout(EXIT_LIMIT_MS)]);
        process.exit(0);
    };
    const obey = (tag, command) => {
        switch (command.type) {
            case "ping":
                return send(HOST, { type: "pong" });
            case "warm":
                return warmUp(command.cwd, shared, () => !hasWorked);
            case "open":
                hasWorked = true;
                children.set(tag, new PooledChild(tag, command, shared, () => children.delete(tag)));
                return;
            case "close":
                return children.get(tag)?.close();
            case "extension_ui_response":
                return children.get(tag)?.answer(command.id, "value" in command ? command.value : undefined);
            default:
                return children.get(tag)?.obey(command);
        }
    };
    recordSessions();
    installScopes();
    readCommands(obey, () => void exit());
}
