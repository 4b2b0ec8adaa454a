import { setFlagsFromString } from "node:v8";
import { PooledChild } from "./pool-child.js";
import { HOST, readCommands, send } from "./pool-io.js";
import { SharedModels } from "./pool-models.js";
import { installScopes } from "./pool-scope.js";
import { warmUp } from "./pool-warm.js";
export default function pool(pi) {
    pi.on("session_start", (_event, ctx) => new Promise(() => serve(ctx)));
}
function serve(ctx) {
    const shared = { models: new SharedModels(ctx.modelRegistry), ui: ctx.ui };
    const children = new Map();
    let hasWorked = false;
    if (!process.versions.bun)
        setFlagsFromString("--heap-growing-percent=50");
    installScopes();
    readCommands((tag, command) => {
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
                return children.get(tag)?.end("muster_closed");
            case "extension_ui_response":
                return children.get(tag)?.answer(command.id, "value" in command ? command.value : undefined);
            default:
                return children.get(tag)?.obey(command);
        }
    });
}
