// A child's system prompt and notes. A provider caches the system prompt as one block, so siblings can share it only if
// all that is particular to one of them comes later: in the notes, which follow the task.

import { relative } from "node:path";
import type { BuildSystemPromptOptions, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { type Message, messagesOnBranch, userMessage } from "./messages.ts";
import type { Setup } from "./protocol.ts";
import { contains, contextFiles } from "./worktree.ts";

export function shapePrompt(pi: ExtensionAPI, setup: Setup): void {
  let notes = setup.notes;

  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    if (setup.replacePrompt !== null) options.customPrompt = setup.replacePrompt;
    options.appendSystemPrompt = [options.appendSystemPrompt, setup.appendPrompt].filter(Boolean).join("\n\n");
    if (setup.worktree?.contextFiles) options.contextFiles = contextFiles(options.contextFiles, setup.worktree);
    if (!setup.hasOwnFolder) return;
    leaveOutFolder(options, setup.worktree?.path ?? options.cwd);
    notes = [`Your working directory is ${options.cwd}.`, ...setup.notes];
  });

  // Stored with the task, the notes are also in the requests of this child's own forks.
  pi.on("message_end", ({ message }, ctx) => {
    if (message.role !== "user") return undefined;
    const text = untold(notes, [...messagesOnBranch(ctx), message]);
    if (text === "") return undefined;
    const { content } = message;
    const task = typeof content === "string" ? [{ type: "text" as const, text: content }] : content;
    return { message: { ...message, content: [...task, { type: "text", text: `\n\n${text}` }] } };
  });

  // A compaction puts a summary in the task's place, and may lose the notes.
  pi.on("context_with_system", ({ messages }) => {
    const text = untold(notes, messages);
    if (text === "") return undefined;
    const summary = messages.findIndex((message) => message.role !== "system");
    return { messages: messages.toSpliced(summary + 1, 0, userMessage(text, 0)) };
  });
}

/** Rids the system prompt of `root`, the child's own folder. */
function leaveOutFolder(options: BuildSystemPromptOptions, root: string): void {
  const shorten = (path: string): string => (contains(root, path) ? relative(options.cwd, path) : path);
  options.sections = { ...options.sections, cwd: "It is named after your task. Relative paths start from it." };
  options.contextFiles = options.contextFiles?.map((file) => ({ ...file, path: shorten(file.path) }));
  options.skills = options.skills?.map((skill) => ({ ...skill, filePath: shorten(skill.filePath) }));
}

function untold(notes: string[], messages: Message[]): string {
  const told = messages.flatMap((message) => {
    if (message.role !== "user") return [];
    const { content } = message;
    return typeof content === "string" ? content : content.flatMap((part) => (part.type === "text" ? part.text : []));
  });
  return notes.filter((note) => !told.some((text) => text.includes(note))).join("\n\n");
}
