import { markInheritedPart, replaceText } from "./fork-payload.js";
import { keepPrefix } from "./fork-prefix.js";
import { acceptIndirectCalls, canCallIndirectly } from "./fork-tools.js";
import { FORK_NOTICE, isForkNotice, isReply, messagesOnBranch, ownReplies, promptTokens, } from "./messages.js";
import { ai } from "./pi.js";
import { has } from "./pi-internals.js";
export function installFork(pi, fork) {
    let own;
    let parentsPrompt;
    pi.on("session_start", (_event, ctx) => {
        const session = ctx.sessionManager.getSessionId();
        const notice = messagesOnBranch(ctx).findLast(isForkNotice);
        if (notice?.role === "custom" && notice.details === session)
            return;
        pi.sendMessage({ customType: FORK_NOTICE, content: fork.notice, display: true, details: session });
    });
    pi.on("before_agent_start", (event) => {
        own = { options: event.systemPromptOptions, text: event.systemPrompt };
    });
    pi.on("context_with_system", (event, ctx) => {
        parentsPrompt = undefined;
        const messages = closeParentsCalls(event.messages, fork.openCallResult);
        const start = messages.findIndex((message, at) => isForkNotice(message) && isCached(messages.slice(0, at), fork, ctx));
        if (start < 0 || !has("getCurrentSystemMessage"))
            return { messages };
        const inherited = messages.slice(0, start);
        const isForced = own?.options.forceSystemPrompt !== undefined;
        const delivery = takesLateChanges(ctx) && !isForced ? "system" : "user";
        if (delivery === "user" && !canCallIndirectly(ai.getCurrentTools(inherited)))
            return { messages };
        if (isForced)
            parentsPrompt = ai.getCurrentSystemPrompt(inherited);
        return { messages: keepPrefix(inherited, messages.slice(start), delivery) };
    });
    pi.on("before_provider_request", ({ payload }, ctx) => {
        if (own && parentsPrompt !== undefined)
            replaceText(payload, own.text, parentsPrompt);
        if (ownReplies(ctx).length === 0)
            markInheritedPart(payload);
        return payload;
    });
    acceptIndirectCalls(pi);
}
function isCached(inherited, { minSharedTokens }, { model }) {
    const reply = inherited.findLast(isReply);
    if (!reply || !model || reply.provider !== model.provider || reply.model !== model.id)
        return false;
    const hasCache = model.cost.cacheRead > 0 || reply.usage.cacheRead > 0;
    return hasCache && minSharedTokens !== null && promptTokens(reply) >= minSharedTokens;
}
function takesLateChanges({ model }) {
    const compat = { ...model?.compat };
    const takesTools = compat.supportsMidConvoToolChanges === true || compat.supportsAdditionalTools === true;
    return compat.supportsMidConvoSystemMessages === true && takesTools;
}
function closeParentsCalls(messages, text) {
    const closed = [];
    let open = [];
    for (const message of messages) {
        if (isForkNotice(message))
            closed.push(...open.map((call) => result(call, text)));
        if (message.role === "toolResult")
            open = open.filter((call) => call.id !== message.toolCallId);
        else if (isReply(message))
            open = message.content.filter((part) => part.type === "toolCall");
        else if (message.role !== "system")
            open = [];
        closed.push(message);
    }
    return closed;
}
function result({ id, name }, text) {
    const content = [{ type: "text", text }];
    return { role: "toolResult", toolCallId: id, toolName: name, content, isError: false, timestamp: 0 };
}
