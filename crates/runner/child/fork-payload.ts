// Edits of a fork's request in the provider's own format, for what pi's messages cannot express.

interface Block {
  cache_control?: unknown;
}

interface AnthropicRequest {
  tools?: Block[];
  system?: Block[];
  messages?: { role: string; content: string | Block[] }[];
}

const MAX_BREAKPOINTS = 4;

/**
 * Sets a breakpoint where the parent's last request had its own. Anthropic looks back only 20 blocks from pi's, which
 * follows the child's task. And if the parent's entry is of no use, this one lets siblings share a new entry.
 */
export function markInheritedPart(payload: unknown): void {
  const { tools = [], system, messages } = (payload ?? {}) as AnthropicRequest;
  if (!Array.isArray(system) || !Array.isArray(messages)) return;
  const blocks = [...tools, ...system, ...messages.flatMap(({ content }) => (Array.isArray(content) ? content : []))];
  const [first, ...others] = blocks.filter((block) => block.cache_control);
  const parentsReply = messages.findLastIndex(({ role }) => role === "assistant");
  const end = messages.findLast(({ role, content }, at) => at < parentsReply && role !== "assistant" && content.length);
  if (!first || !end) return;

  const content: object[] = typeof end.content === "string" ? [{ type: "text", text: end.content }] : end.content;
  end.content = content.with(-1, { ...content.at(-1), cache_control: first.cache_control });
  if (1 + others.length >= MAX_BREAKPOINTS) delete first.cache_control;
}

/** Replaces `text` in each string of the request, wherever this provider keeps its system prompt. */
export function replaceText(node: unknown, text: string, replacement: string): void {
  if (typeof node !== "object" || node === null || ArrayBuffer.isView(node)) return;
  for (const [key, value] of Object.entries(node)) {
    if (typeof value !== "string") replaceText(value, text, replacement);
    else if (value.includes(text)) Object.assign(node, { [key]: value.replace(text, () => replacement) });
  }
}
