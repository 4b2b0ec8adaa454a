import { unescape as unescapeUrl } from "node:querystring";
const DATA_KEYWORDS = new Set(["const", "default", "enum", "examples"]);
const MAP_KEYWORDS = new Set(["properties", "patternProperties", "dependentSchemas", "dependencies"]);
const DEFINITIONS = new Set(["$defs", "definitions"]);
export function hoistReferences(root) {
    const names = new Map();
    let isMovable = true;
    let hasInnerId = false;
    const rename = (reference) => {
        isMovable &&= /^#(\/|$)/.test(reference);
        if (!names.has(reference)) {
            let name = (segments(reference).at(-1) ?? "value").replace(/[^\w.-]/g, "_");
            while ([...names.values()].includes(name))
                name += "_";
            names.set(reference, name);
        }
        return `#/$defs/${names.get(reference)}`;
    };
    const rewrite = (node) => {
        if (Array.isArray(node))
            return node.map(rewrite);
        if (!isObject(node))
            return node;
        isMovable &&= !("$dynamicRef" in node || "$recursiveRef" in node);
        hasInnerId ||= node !== root && "$id" in node;
        const kept = Object.entries(node).filter(([keyword]) => !DEFINITIONS.has(keyword) && keyword !== "$id");
        return mapValues(kept, (value, keyword) => {
            if (keyword === "$ref" && typeof value === "string")
                return rename(value);
            if (MAP_KEYWORDS.has(keyword) && isObject(value))
                return mapValues(Object.entries(value), rewrite);
            return DATA_KEYWORDS.has(keyword) ? value : rewrite(value);
        });
    };
    const schema = rewrite(root);
    const definitions = [];
    for (const [reference, name] of names) {
        const target = segments(reference).reduce((node, key) => (isObject(node) ? node[key] : undefined), root);
        isMovable &&= target !== undefined;
        definitions.push([name, rewrite(target)]);
    }
    return isMovable && !(hasInnerId && names.size > 0) ? { schema, $defs: Object.fromEntries(definitions) } : undefined;
}
function segments(reference) {
    return reference
        .split("/")
        .slice(1)
        .map((key) => unescapeUrl(key).replaceAll("~1", "/").replaceAll("~0", "~"));
}
export function isObject(value) {
    return typeof value === "object" && value !== null;
}
function mapValues(entries, map) {
    return Object.fromEntries(entries.map(([key, value]) => [key, map(value, key)]));
}
