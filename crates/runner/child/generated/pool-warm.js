import { ai } from "./pi.js";
import { createSession } from "./pool-session.js";
const REHEARSABLE = new Set(["anthropic-messages", "openai-completions", "openai-responses"]);
export async function warmUp(cwd, shared) {
    try {
        const session = await createSession(bareLaunch(cwd), shared);
        const { model } = session;
        session.dispose();
        if (model && REHEARSABLE.has(model.api))
            await rehearse(model);
    }
    catch {
    }
}
async function rehearse(model) {
    const nowhere = "data:text/event-stream,";
    const messages = [{ role: "user", content: "-", timestamp: 0 }];
    const options = { apiKey: "-", maxRetries: 0, fetch: () => fetch(nowhere) };
    const { streamSimple } = ai;
    await streamSimple({ ...model, baseUrl: nowhere }, ai.normalizeContext({ messages }), options).result();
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
            subagent: null,
        },
        env: {},
    };
}
