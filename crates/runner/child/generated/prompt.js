import { relative } from "node:path";
import { messagesOnBranch, userMessage } from "./messages.js";
import { contains, contextFiles } from "./worktree.js";
export function shapePrompt(pi, setup) {
    let notes = setup.notes;
    pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
        if (setup.replacePrompt !== null)
            options.customPrompt = setup.replacePrompt;
        options.appendSystemPrompt = [options.appendSystemPrompt, setup.appendPrompt].filter(Boolean).join("\n\n");
        if (setup.worktree?.contextFiles)
            options.contextFiles = contextFiles(options.contextFiles, setup.worktree);
        if (!setup.hasOwnFolder)
            return;
        leaveOutFolder(options, setup.worktree?.path ?? options.cwd);
        notes = [`Your working directory is ${options.cwd}.`, ...setup.notes];
    });
    pi.on("message_end", ({ message }, ctx) => {
        if (message.role !== "user")
            return undefined;
        const text = untold(notes, [...messagesOnBranch(ctx), message]);
        if (text === "")
            return undefined;
        const { content } = message;
        const task = typeof content === "string" ? [{ type: "text", text: content }] : content;
        return { message: { ...message, content: [...task, { type: "text", text: `\n\n${text}` }] } };
    });
    pi.on("context_with_system", ({ messages }) => {
        const text = untold(notes, messages);
        if (text === "")
            return undefined;
        const summary = messages.findIndex((message) => message.role !== "system");
        return { messages: messages.toSpliced(summary + 1, 0, userMessage(text, 0)) };
    });
}
function leaveOutFolder(options, root) {
    const shorten = (path) => (contains(root, path) ? relative(options.cwd, path) : path);
    options.sections = { ...options.sections, cwd: "It is named after your task. Relative paths start from it." };
    options.contextFiles = options.contextFiles?.map((file) => ({ ...file, path: shorten(file.path) }));
    options.skills = options.skills?.map((skill) => ({ ...skill, filePath: shorten(skill.filePath) }));
}
function untold(notes, messages) {
    const told = messages.flatMap((message) => {
        if (message.role !== "user")
            return [];
        const { content } = message;
        return typeof content === "string" ? content : content.flatMap((part) => (part.type === "text" ? part.text : []));
    });
    return notes.filter((note) => !told.some((text) => text.includes(note))).join("\n\n");
}
