/** What the model is told of the tool. Every request pays for this, so only common fields are typed. */

export const DESCRIPTION = `Delegate to child agents, each with a fresh context, and get their answers. A child sees only its task, so make that self-contained. Give one of:
- task: one child
- tasks: children side by side
- chain: nodes in order; a failure ends it. A task may hold {previous}, {outputs.NAME} and {task}.
Agents: delegate (general, default), scout (maps code), planner (writes a plan), worker (implements), reviewer (finds faults), oracle (second opinion), researcher (gathers sources), and the user's own.
Any step also takes: model, thinking, fallbackModels, tools, cwd, reads (files to read first), output (file to save to), outputSchema (JSON Schema of its answer), context ("fork" copies this conversation).
Other chain nodes, where a path is a JSON Pointer into the structured output named by "as":
- fan-out: {expand:{from:{output,path},maxItems},parallel:STEP,collect:{as}}; STEP's task may hold {item} or {item.field}
- loop: {repeat:[nodes],until:{output,path,equals},maxRounds}
- any node may have when:{output,path,equals}`;

const step = {
  agent: { type: "string" },
  task: { type: "string" },
  label: { type: "string", description: "Short name shown to the user" },
};

/** Open on purpose: the server checks the plan, and its refusals say how to correct it. */
export const PARAMETERS = {
  type: "object",
  properties: {
    ...step,
    model: { type: "string", description: "provider/id; default: yours" },
    tasks: { type: "array", items: { type: "object", properties: step, additionalProperties: true } },
    chain: {
      type: "array",
      description: "Each node is a step, or {parallel:[steps]}",
      items: {
        type: "object",
        properties: { ...step, as: { type: "string", description: "Names the answer" } },
        additionalProperties: true,
      },
    },
    concurrency: { type: "integer", description: "For tasks; default 8" },
    failFast: { type: "boolean", description: "For tasks: start no more after a failure" },
    cwd: { type: "string" },
    timeoutMs: { type: "integer", description: "For the whole run" },
  },
  additionalProperties: true,
} as const;
