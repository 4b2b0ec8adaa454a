/** What the model is told of the tool. Every request pays for this, so only common fields are typed. */

export function description(agents = 'Action "list" names them.'): string {
  return `Delegate to child agents and get their answers. A child sees only its task, so make that self-contained. Give one of:
- task: one child
- tasks: children side by side
- chain: steps in order; a failure ends it. A task may hold {previous}, {outputs.NAME} and {task}.
Or give an action, with a run's id. Action "guide" explains fan-out, loops, conditions, structured output, reviews, limits and all other fields.
Agents (default: delegate):
${agents}`;
}

const ACTIONS = "run list status wait steer pause stop resume reply diff apply discard guide".split(" ");

const text = (description?: string) => ({ type: "string", description });
const flag = (description?: string) => ({ type: "boolean", description });
const object = (properties: object) => ({ type: "object", properties });
const list = (items: object, description?: string) => ({ type: "array", description, items });

const step = { agent: text(), task: text(), label: text(), model: text(), options: text() };

const properties = {
  agent: text(),
  task: text(),
  label: text("Short name shown to the user"),
  model: text("provider/id; default: yours"),
  context: { ...text("fork: the child also sees this conversation"), enum: ["fresh", "fork"] },
  cwd: text(),
  worktree: flag("Edit a copy of the checkout; apply the changes afterwards"),
  acceptance: object({ verify: list(text(), "Shell commands that must pass; the child repairs failures") }),
  tasks: list(object(step)),
  chain: list(object({ ...step, as: text("Names the answer"), parallel: list(object(step)) })),
  concurrency: { type: "integer", description: "For tasks; default 8" },
  usageBudget: object({ costUsd: { type: "number", description: "Dollar limit of the whole run" } }),
  timeoutMs: { type: "integer", description: "For the whole run" },
  options: text("Here or on a step: any other fields, as a JSON object"),
  async: flag("Return at once; you are woken when the run ends. Do not poll"),
  action: { ...text("Default: run. wait without id waits for all your runs"), enum: ACTIONS },
  id: text("A run's ID"),
  step: text("One child's ID"),
  message: text("For steer, reply and resume"),
};

/** Plain types only, with no unions or references, and `options` for providers that allow no undeclared field. */
export const PARAMETERS: { type: "object" } = JSON.parse(JSON.stringify(object(properties)));

export type Arguments = Record<string, unknown>;

/** pi would refuse a sloppy value that the server can read, so all but plain text passes under a name that pi ignores. */
export function shield(written: unknown): Arguments {
  const declared: Record<string, { type: string; enum?: string[] } | undefined> = properties;
  const [plain, unchecked]: [Arguments, Arguments] = [{}, {}];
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
