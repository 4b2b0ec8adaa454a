// The `structured_output` tool. The model sees the schema, but only the run judges the value.

import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Ask } from "./child.ts";
import { ai } from "./pi.ts";
import { hoistReferences, isObject } from "./schema-refs.ts";

type Parameters = ToolDefinition["parameters"];

const NAME = "structured_output";
const DESCRIPTION = "Hand in your final result, as the argument `value`, which is required. This ends your work.";

export function structuredOutputTool(schema: unknown, ask: Ask): ToolDefinition {
  const hoisted = hoistReferences(schema);
  const exact = hoisted && wrap(hoisted.schema, hoisted.$defs);
  // Some providers reject a boolean where they expect a schema.
  const usable = typeof schema === "object" && exact !== undefined && compiles(exact);
  return {
    name: NAME,
    label: "Structured output",
    description: usable ? DESCRIPTION : `${DESCRIPTION} It must match this JSON Schema: ${JSON.stringify(schema)}`,
    parameters: usable ? exact : wrap({}),
    // pi would coerce `value`, or refuse it unseen. As text under another name, it passes untouched.
    prepareArguments: (written) => ({ written: JSON.stringify(written ?? {}) }),
    async execute(_call, prepared, signal) {
      const value = unwrap(JSON.parse((prepared as { written: string }).written), schema);
      const answer = await ask({ kind: "structured_output", value }, signal);
      if (answer.kind === "denied") throw new Error(answer.reason);
      return { content: [{ type: "text", text: answer.note ?? "Accepted." }], details: undefined, terminate: true };
    },
  };
}

function wrap(value: unknown, $defs: object = {}): Parameters {
  return { type: "object", properties: { value }, ...(Object.keys($defs).length > 0 && { $defs }) } as Parameters;
}

/** The value in a call's arguments. Models often pass an object's fields as the arguments themselves. */
function unwrap(written: unknown, schema: unknown): unknown {
  if (!isObject(written)) return written;
  const fields = Object.keys(written);
  if (!fields.includes("value")) return fields.length > 0 ? written : undefined;
  // If the result has a field `value` of its own, that name is the wrapper only when it is alone and holds an object.
  const hasOwnValue = isObject(schema) && isObject(schema.properties) && "value" in schema.properties;
  const holdsObject = /^"?\{/.test(JSON.stringify(written.value));
  return !hasOwnValue || (fields.length === 1 && holdsObject) ? written.value : written;
}

function compiles(parameters: Parameters): boolean {
  try {
    const call = { type: "toolCall", id: "", name: NAME, arguments: {} } as const;
    ai.validateToolArguments({ name: NAME, description: "", parameters }, call);
    return true;
  } catch {
    return false;
  }
}
