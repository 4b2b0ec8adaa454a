import { describeToolChanges, IndirectCalls } from "./fork-tools.js";
import { userMessage } from "./messages.js";
import { ai } from "./pi.js";
export function keepPrefix(inherited, own, delivery) {
    const known = { ...ai.getCurrentSystemMessage(inherited)?.sections };
    const calls = new IndirectCalls();
    const rewritten = own.flatMap((message) => {
        if (message.role !== "system")
            return calls.asWritten(message);
        const sections = news(message.sections ?? {}, known);
        Object.assign(known, sections);
        if (delivery === "system")
            return { ...message, sections };
        calls.add(message.toolsAdded ?? []);
        const text = [...describeSections(sections), ...describeToolChanges(message)].join("\n\n");
        return text === "" ? [] : userMessage(text, message.timestamp);
    });
    return [...inherited, ...rewritten];
}
function news(changed, known) {
    const withoutPaths = (text) => text?.replace(/ path="[^"]*">$|<location>.*<\/location>$/gm, "");
    const isNews = ([name, text]) => name !== "tools" && withoutPaths(text) !== withoutPaths(known[name]);
    return Object.fromEntries(Object.entries(changed).filter(isNews));
}
function describeSections(sections) {
    const texts = Object.values(sections).filter((text) => text !== null);
    const dropped = Object.keys(sections).filter((name) => sections[name] === null);
    return [
        ...(texts.length > 0
            ? ["These are your own instructions. They take precedence over the system prompt.", ...texts]
            : []),
        ...(dropped.length > 0 ? [`These sections of the system prompt do not apply to you: ${dropped.join(", ")}.`] : []),
    ];
}
