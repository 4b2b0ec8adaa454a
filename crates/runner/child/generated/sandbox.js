import { execFile } from "node:child_process";
import { constants } from "node:fs";
import { access, readFile } from "node:fs/promises";
import { dirname } from "node:path";
import { sdk } from "./pi.js";
const HELD = ["bash", "edit", "write"];
export function installSandbox(pi, sandbox, host) {
    let isInstalled = false;
    pi.on("session_start", (_event, ctx) => {
        if (isInstalled)
            return;
        const foreign = pi.getAllTools().find((tool) => HELD.includes(tool.name) && tool.sourceInfo.source !== "builtin");
        if (foreign) {
            const cause = `the extension ${foreign.sourceInfo.path} replaces \`${foreign.name}\`, which its sandbox must hold`;
            return host.end("muster_declined", `${cause}; leave that out with \`extensions\``);
        }
        replaceTools(pi, sandbox, ctx.cwd);
        isInstalled = true;
    });
    pi.on("tool_call", ({ toolName }) => isInstalled || !HELD.includes(toolName) ? undefined : { block: true, reason: "The sandbox did not start." });
    pi.on("tool_result", ({ toolName, content, structuredContent, isError }) => {
        if (toolName !== "bash" && !(isError && HELD.includes(toolName)))
            return undefined;
        const output = content.map((part) => (part.type === "text" ? part.text.toLowerCase() : "")).join("\n");
        if (!sandbox.signs.some((sign) => output.includes(sign)))
            return undefined;
        const notice = { type: "text", text: `\n[${sandbox.notice}]` };
        return { content: [...content, notice], ...(structuredContent !== undefined && { structuredContent }) };
    });
}
function replaceTools(pi, sandbox, cwd) {
    const { shellPath, shellCommandPrefix } = pi.getSettings();
    const bash = sdk.createBashToolDefinition(cwd, {
        shellPath: "/bin/sh",
        ...(shellCommandPrefix && { commandPrefix: shellCommandPrefix }),
        spawnHook: ({ command, cwd, env }) => {
            const { shell, args } = sdk.getShellConfig(shellPath?.replace(/^~(?=\/)/, () => env.HOME ?? "~"));
            const words = [...sandbox.command, shell, ...args].map((word) => `'${word.replaceAll("'", "'\\''")}'`);
            const start = `set -- "$MUSTER_COMMAND"; unset MUSTER_COMMAND; exec ${words.join(" ")} "$1"`;
            return { command: start, cwd, env: { ...env, ...sandbox.env, MUSTER_COMMAND: command } };
        },
    });
    const writeFile = (path, text) => inSandbox(sandbox, 'command -p mkdir -p "$1" && command -p cat >"$2"', [dirname(path), path], text);
    const write = sdk.createWriteToolDefinition(cwd, { operations: { writeFile, mkdir: async () => { } } });
    const edit = sdk.createEditToolDefinition(cwd, {
        operations: { writeFile, readFile, access: (path) => access(path, constants.R_OK) },
    });
    pi.registerTool({ ...bash, defaultActive: false });
    pi.registerTool({ ...write, defaultActive: false });
    pi.registerTool({ ...edit, defaultActive: false });
}
function inSandbox({ command }, script, paths, input) {
    const [program = "", ...options] = command;
    return new Promise((resolve, reject) => {
        const child = execFile(program, [...options, "/bin/sh", "-c", script, "sh", ...paths], (error, _, stderr) => error ? reject(new Error(stderr.replace(/^sh: (\d+: )?/, "").trim() || error.message)) : resolve());
        child.stdin?.on("error", () => { }).end(input);
    });
}
