import { ai } from "./pi.js";
const NAME = "structured_output";
const DESCRIPTION = "Hand in your final result, as the argument `value`, which is required. This ends your work.";
const DATA_KEYWORDS = new Set(["const", "default", "enum", "examples"]);
const MAP_KEYWORDS = new Set(["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]);
export function structuredOutputTool(schema, ask) {
    const exact = wrap(rebase(schema));
    const usable = typeof schema === "object" && compiles(exact);
    return {
        name: NAME,
        label: "Structured output",
        description: usable ? DESCRIPTION : `${DESCRIPTION} It must match this JSON Schema: ${JSON.stringify(schema)}`,
        parameters: usable ? exact : wrap({}),
        prepareArguments: (written) => ({ written: JSON.stringify(written ?? {}) }),
        async execute(_call, prepared, signal) {
            const { value } = JSON.parse(prepared.written);
            const answer = await ask({ kind: "structured_output", value }, signal);
            if (answer.kind === "denied")
                throw new Error(answer.reason);
            return { content: [{ type: "text", text: answer.note ?? "Accepted." }], details: undefined, terminate: true };
        },
    };
}
function wrap(value) {
    return { type: "object", properties: { value } };
}
function compiles(parameters) {
    try {
        const call = { type: "toolCall", id: "", name: NAME, arguments: {} };
        ai.validateToolArguments({ name: NAME, description: "", parameters }, call);
        return true;
    }
    catch {
        return false;
    }
}
function rebase(node) {
    if (Array.isArray(node))
        return node.map(rebase);
    if (!isObject(node) || typeof node.$id === "string")
        return node;
    return mapValues(node, (value, keyword) => {
        if (keyword === "$ref" && typeof value === "string")
            return value.replace(/^#(?=\/|$)/, "#/properties/value");
        if (MAP_KEYWORDS.has(keyword) && isObject(value))
            return mapValues(value, rebase);
        return DATA_KEYWORDS.has(keyword) ? value : rebase(value);
    });
}
function isObject(value) {
    return typeof value === "object" && value !== null;
}
function mapValues(object, map) {
    return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]));
}
