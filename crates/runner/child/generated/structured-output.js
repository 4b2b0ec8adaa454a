import { ai } from "./pi.js";
import { hoistReferences, isObject } from "./schema-refs.js";
const NAME = "structured_output";
const DESCRIPTION = "Hand in your final result, as the argument `value`, which is required. This ends your work.";
export function structuredOutputTool(schema, ask) {
    const hoisted = hoistReferences(schema);
    const exact = hoisted && wrap(hoisted.schema, hoisted.$defs);
    const usable = typeof schema === "object" && exact !== undefined && compiles(exact);
    return {
        name: NAME,
        label: "Structured output",
        description: usable ? DESCRIPTION : `${DESCRIPTION} It must match this JSON Schema: ${JSON.stringify(schema)}`,
        parameters: usable ? exact : wrap({}),
        prepareArguments: (written) => ({ written: JSON.stringify(written ?? {}) }),
        async execute(_call, prepared, signal) {
            const value = unwrap(JSON.parse(prepared.written), schema);
            const answer = await ask({ kind: "structured_output", value }, signal);
            if (answer.kind === "denied")
                throw new Error(answer.reason);
            return { content: [{ type: "text", text: answer.note ?? "Accepted." }], details: undefined, terminate: true };
        },
    };
}
function wrap(value, $defs = {}) {
    return { type: "object", properties: { value }, ...(Object.keys($defs).length > 0 && { $defs }) };
}
function unwrap(written, schema) {
    if (!isObject(written))
        return written;
    const fields = Object.keys(written);
    if (!fields.includes("value"))
        return fields.length > 0 ? written : undefined;
    const hasOwnValue = isObject(schema) && isObject(schema.properties) && "value" in schema.properties;
    const holdsObject = /^"?\{/.test(JSON.stringify(written.value));
    return !hasOwnValue || (fields.length === 1 && holdsObject) ? written.value : written;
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
