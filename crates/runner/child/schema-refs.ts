// Some providers take only references of the form `#/$defs/NAME`, into the root of a tool's parameters.

import { unescape as unescapeUrl } from "node:querystring";

type JsonObject = Record<string, unknown>;

/** Keywords whose values are data, where a "$ref" is only text. */
const DATA_KEYWORDS = new Set(["const", "default", "enum", "examples"]);
/** Keywords whose values map names to schemas, where "enum" is only a name. */
const MAP_KEYWORDS = new Set(["properties", "patternProperties", "dependentSchemas", "dependencies"]);
const DEFINITIONS = new Set(["$defs", "definitions"]);

/**
 * The schema with each reference pointing into `$defs`, which belongs at the root of whatever the schema is put in.
 * `undefined` if it has a reference that depends on where it stands: to an anchor, or to or inside an `$id`.
 */
export function hoistReferences(root: unknown): { schema: unknown; $defs: JsonObject } | undefined {
  /** Each pointer's name in `$defs`. */
  const names = new Map<string, string>();
  let isMovable = true;
  let hasInnerId = false;

  const rename = (reference: string): string => {
    isMovable &&= /^#(\/|$)/.test(reference);
    if (!names.has(reference)) {
      let name = (segments(reference).at(-1) ?? "value").replace(/[^\w.-]/g, "_");
      while ([...names.values()].includes(name)) name += "_";
      names.set(reference, name);
    }
    return `#/$defs/${names.get(reference)}`;
  };

  const rewrite = (node: unknown): unknown => {
    if (Array.isArray(node)) return node.map(rewrite);
    if (!isObject(node)) return node;
    isMovable &&= !("$dynamicRef" in node || "$recursiveRef" in node);
    hasInnerId ||= node !== root && "$id" in node;
    const kept = Object.entries(node).filter(([keyword]) => !DEFINITIONS.has(keyword) && keyword !== "$id");
    return mapValues(kept, (value, keyword) => {
      if (keyword === "$ref" && typeof value === "string") return rename(value);
      if (MAP_KEYWORDS.has(keyword) && isObject(value)) return mapValues(Object.entries(value), rewrite);
      return DATA_KEYWORDS.has(keyword) ? value : rewrite(value);
    });
  };

  const schema = rewrite(root);
  const definitions: [string, unknown][] = [];
  // A map's iterator also visits the entries that are added on the way.
  for (const [reference, name] of names) {
    const target = segments(reference).reduce((node, key) => (isObject(node) ? node[key] : undefined), root);
    isMovable &&= target !== undefined;
    definitions.push([name, rewrite(target)]);
  }
  return isMovable && !(hasInnerId && names.size > 0) ? { schema, $defs: Object.fromEntries(definitions) } : undefined;
}

/** The keys along a JSON pointer in a URL's fragment. */
function segments(reference: string): string[] {
  return reference
    .split("/")
    .slice(1)
    .map((key) => unescapeUrl(key).replaceAll("~1", "/").replaceAll("~0", "~"));
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null;
}

function mapValues(entries: [string, unknown][], map: (value: unknown, key: string) => unknown): JsonObject {
  return Object.fromEntries(entries.map(([key, value]) => [key, map(value, key)]));
}
