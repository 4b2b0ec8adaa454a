import { devNull } from "node:os";
import { setImmediate } from "node:timers/promises";
import { ai } from "./pi.js";
import { scopes } from "./pool-scope.js";
import { createSession } from "./pool-session.js";
const REHEARSABLE = new Set(["anthropic-messages", "openai-completions", "openai-responses"]);
const REHEARSALS = 12;
export async function warmUp(cwd, shared, isIdle) {
    if (process.versions.bun)
        return;
    const ignore = () => undefined;
    const scope = { cwd, env: process.env, marks: {}, isOffline: true, log: ignore, warn: ignore, end: ignore };
    try {
        for (let round = 0; round < REHEARSALS && isIdle(); round++) {
            const session = await createSession(bareLaunch(cwd), shared, scope);
            await scopes.run(scope, () => rehearse(session, isIdle)).finally(() => session.dispose());
            await setImmediate();
        }
    }
    catch {
    }
}
async function rehearse({ agent, model }, isIdle) {
    if (!model || !isIdle())
        return;
    const call = ai.fauxAssistantMessage(ai.fauxToolCall("read", { path: devNull }), { stopReason: "toolUse" });
    const replies = [call];
    agent.transformContext = async (messages) => messages;
    agent.streamFunction = async (_model, context) => {
        if (REHEARSABLE.has(model.api))
            await buildRequest(model, context);
        const [stream, message] = [ai.createAssistantMessageEventStream(), replies.pop() ?? ai.fauxAssistantMessage("-")];
        stream.push({ type: "start", partial: message });
        stream.push({ type: "done", reason: message === call ? "toolUse" : "stop", message });
        return stream;
    };
    await agent.prompt("-");
}
async function buildRequest(model, context) {
    const nowhere = "data:text/event-stream,";
    const options = { apiKey: "-", maxRetries: 0, fetch: () => fetch(nowhere) };
    const { streamSimple } = ai;
    await streamSimple({ ...model, baseUrl: nowhere }, context, options).result();
}
function bareLaunch(cwd) {
    return {
        cwd,
        session: null,
        model: {},
        powers: {
            excludeTools: [],
            mcp: "off",
            ambientExtensions: "off",
            ambientSkills: "on",
            contextFiles: "on",
            projectTrusted: false,
        },
        setup: {
            replacePrompt: null,
            appendPrompt: "",
            outputSchema: null,
            askBeforeTools: false,
            askBeforeModel: false,
            mcpTools: [],
            subagent: null,
            worktree: null,
            notes: [],
            hasOwnFolder: false,
            fork: null,
        },
        env: {},
    };
}
