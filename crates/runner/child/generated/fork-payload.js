const MAX_BREAKPOINTS = 4;
export function markInheritedPart(payload) {
    const { tools = [], system, messages } = (payload ?? {});
    if (!Array.isArray(system) || !Array.isArray(messages))
        return;
    const blocks = [...tools, ...system, ...messages.flatMap(({ content }) => (Array.isArray(content) ? content : []))];
    const [first, ...others] = blocks.filter((block) => block.cache_control);
    const parentsReply = messages.findLastIndex(({ role }) => role === "assistant");
    const end = messages.findLast(({ role, content }, at) => at < parentsReply && role !== "assistant" && content.length);
    if (!first || !end)
        return;
    const content = typeof end.content === "string" ? [{ type: "text", text: end.content }] : end.content;
    end.content = content.with(-1, { ...content.at(-1), cache_control: first.cache_control });
    if (1 + others.length >= MAX_BREAKPOINTS)
        delete first.cache_control;
}
export function replaceText(node, text, replacement) {
    if (typeof node !== "object" || node === null || ArrayBuffer.isView(node))
        return;
    for (const [key, value] of Object.entries(node)) {
        if (typeof value !== "string")
            replaceText(value, text, replacement);
        else if (value.includes(text))
            Object.assign(node, { [key]: value.replace(text, () => replacement) });
    }
}
