import { SUBAGENT_TOOL } from "./protocol.js";
const CARRIER = SUBAGENT_TOOL.name;
const PREFIX = "tool:";
const HOW = `call ${CARRIER} with {"agent": "${PREFIX}NAME", "task": "its arguments, as a JSON object"}`;
export function canCallIndirectly(listed) {
    return listed.some((tool) => tool.name === CARRIER);
}
export function describeToolChanges({ toolsAdded = [], toolsRemoved = [] }) {
    const lost = toolsRemoved.map(({ name }) => name).filter((name) => !toolsAdded.some((tool) => tool.name === name));
    const refused = lost.filter((name) => name !== CARRIER);
    const delegation = toolsAdded.find((tool) => tool.name === CARRIER);
    const gained = toolsAdded.filter((tool) => tool !== delegation);
    const definitions = gained.map((tool) => `- ${tool.name}: ${tool.description} ${JSON.stringify(tool.parameters)}`);
    return [
        refused.length > 0 && `These tools are listed but are not yours, and a call is refused: ${refused.join(", ")}.`,
        lost.includes(CARRIER) && "You cannot delegate.",
        delegation !== undefined && `For you, ${CARRIER} does this: ${delegation.description}`,
        gained.length > 0 && [`You also have the tools below. To use one, ${HOW}.`, ...definitions].join("\n"),
    ].filter((text) => text !== false);
}
export class IndirectCalls {
    #tools = new Set();
    add(tools) {
        for (const { name } of tools)
            if (name !== CARRIER)
                this.#tools.add(name);
    }
    asWritten(message) {
        if (message.role === "toolResult" && this.#tools.has(message.toolName))
            return { ...message, toolName: CARRIER };
        if (message.role !== "assistant")
            return message;
        const content = message.content.map((part) => {
            if (part.type !== "toolCall" || !this.#tools.has(part.name))
                return part;
            return { ...part, name: CARRIER, arguments: { agent: PREFIX + part.name, task: JSON.stringify(part.arguments) } };
        });
        return { ...message, content };
    }
}
export function acceptIndirectCalls(pi) {
    const unreadable = new Set();
    const direct = (call) => {
        const { agent, task = {} } = call.arguments;
        if (call.name !== CARRIER || typeof agent !== "string" || !agent.startsWith(PREFIX))
            return call;
        const written = readArguments(task);
        if (written)
            return { ...call, name: agent.slice(PREFIX.length), arguments: written };
        unreadable.add(call.id);
        return call;
    };
    pi.on("message_end", ({ message }) => {
        if (message.role === "assistant") {
            const content = message.content.map((part) => (part.type === "toolCall" ? direct(part) : part));
            return { message: { ...message, content } };
        }
        if (message.role !== "toolResult" || !unreadable.delete(message.toolCallId))
            return undefined;
        const text = `Nothing was run: "task" is not a valid JSON object. To use the tool, ${HOW}.`;
        return { message: { ...message, content: [{ type: "text", text }] } };
    });
}
function readArguments(task) {
    try {
        const value = typeof task === "string" ? JSON.parse(task) : task;
        const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
        return isObject ? value : undefined;
    }
    catch {
        return undefined;
    }
}
