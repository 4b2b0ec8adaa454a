/** Gets a model's arguments past pi's own check of them, and back. */

import { TOOL } from "./generated/constants.ts";

export type Arguments = Record<string, unknown>;

/** pi would refuse a sloppy value that the server can read, so all but plain text passes under a name that pi ignores. */
export function shield(written: unknown): Arguments {
  const declared: Record<string, { type: string; enum?: readonly string[] } | undefined> = TOOL.parameters.properties;
  const plain: Arguments = {};
  const unchecked: Arguments = {};
  for (const [name, value] of Object.entries(written ?? {})) {
    const { type, enum: words } = declared[name] ?? {};
    const fits = typeof value === "string" && type === "string" && (words?.includes(value) ?? true);
    (fits ? plain : unchecked)[name] = value;
  }
  return { ...plain, unchecked };
}

export function unshield({ unchecked, ...plain }: Arguments): Arguments {
  return { ...plain, ...(unchecked as Arguments) };
}
