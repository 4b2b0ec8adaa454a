// The `structured_output` tool. The model sees the schema, but only the run judges the value.

import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Ask } from "./child.ts";
import { ai } from "./pi.ts";

type Parameters = ToolDefinition["parameters"];

const NAME = "structured_output";
const DESCRIPTION = "Hand in your final result, as the argument `value`, which is required. This ends your work.";
/** Keywords whose values are data, where a "$ref" is only text. */
const DATA_KEYWORDS = new Set(["const", "default", "enum", "examples"]);
/** Keywords whose values map names to schemas, where "enum" is only a name. */
const MAP_KEYWORDS = new Set(["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]);

export function structuredOutputTool(schema: unknown, ask: Ask): ToolDefinition {
  const exact = wrap(rebase(schema));
  // Some providers reject a boolean where they expect a schema.
  const usable = typeof schema === "object" && compiles(exact);
  return {
    name: NAME,
    label: "Structured output",
    description: usable ? DESCRIPTION : `${DESCRIPTION} It must match this JSON Schema: ${JSON.stringify(schema)}`,
    parameters: usable ? exact : wrap({}),
    // pi would coerce `value`, or refuse it unseen. As text under another name, it passes untouched.
    prepareArguments: (written) => ({ written: JSON.stringify(written ?? {}) }),
    async execute(_call, prepared, signal) {
      const { value } = JSON.parse((prepared as { written: string }).written) as { value?: unknown };
      const answer = await ask({ kind: "structured_output", value }, signal);
      if (answer.kind === "denied") throw new Error(answer.reason);
      return { content: [{ type: "text", text: answer.note ?? "Accepted." }], details: undefined, terminate: true };
    },
  };
}

function wrap(value: unknown): Parameters {
  return { type: "object", properties: { value } } as Parameters;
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

/** Points local references at the schema's new place, under `value`. */
function rebase(node: unknown): unknown {
  if (Array.isArray(node)) return node.map(rebase);
  // A schema with an `$id` is the root of its own references.
  if (!isObject(node) || typeof node.$id === "string") return node;
  return mapValues(node, (value, keyword) => {
    if (keyword === "$ref" && typeof value === "string") return value.replace(/^#(?=\/|$)/, "#/properties/value");
    if (MAP_KEYWORDS.has(keyword) && isObject(value)) return mapValues(value, rebase);
    return DATA_KEYWORDS.has(keyword) ? value : rebase(value);
  });
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

function mapValues(object: Record<string, unknown>, map: (value: unknown, key: string) => unknown): object {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]));
}
