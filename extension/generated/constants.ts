// Generated from the Rust types by `cargo xtask codegen`. Do not edit.

export const TOOL = {
  "name": "subagent",
  "summary": "Delegate work to child agents: one, several in parallel, or a chain",
  "description": "Delegate to child agents and get their answers. A child sees only its task, so make that self-contained. Give one of:\n- task: one child\n- tasks: children side by side\n- chain: steps in order; a failure ends it. A task may hold {previous}, {outputs.NAME} and {task}.\n- script: JavaScript that awaits agent(prompt) and returns a result; read the guide first.\nOr give an action, with a run's id. Action \"guide\" explains fan-out, best of N, loops, conditions, structured output, reviews, limits and all other fields.\nAgents (default: delegate):\n",
  "unknownAgents": "Action \"list\" names them.",
  "parameters": {
    "type": "object",
    "properties": {
      "agent": {
        "type": "string"
      },
      "task": {
        "type": "string"
      },
      "label": {
        "type": "string",
        "description": "Short name shown to the user"
      },
      "model": {
        "type": "string",
        "description": "provider/id; default: yours"
      },
      "context": {
        "type": "string",
        "description": "fork: the child also sees this conversation",
        "enum": [
          "fresh",
          "fork"
        ]
      },
      "cwd": {
        "type": "string"
      },
      "worktree": {
        "type": "boolean",
        "description": "Edit a copy of the checkout; apply the changes afterwards"
      },
      "acceptance": {
        "type": "object",
        "properties": {
          "verify": {
            "type": "array",
            "description": "Shell commands that must pass; the child repairs failures",
            "items": {
              "type": "string"
            }
          }
        }
      },
      "tasks": {
        "type": "array",
        "items": {
          "type": "object",
          "properties": {
            "agent": {
              "type": "string"
            },
            "task": {
              "type": "string"
            },
            "label": {
              "type": "string"
            },
            "model": {
              "type": "string"
            },
            "options": {
              "type": "string"
            }
          }
        }
      },
      "chain": {
        "type": "array",
        "items": {
          "type": "object",
          "properties": {
            "agent": {
              "type": "string"
            },
            "task": {
              "type": "string"
            },
            "label": {
              "type": "string"
            },
            "model": {
              "type": "string"
            },
            "options": {
              "type": "string"
            },
            "as": {
              "type": "string",
              "description": "Names the answer"
            },
            "run": {
              "type": "string",
              "description": "A shell command, in place of a child"
            },
            "approve": {
              "type": "string",
              "description": "Asks the user this; only a yes goes on"
            },
            "parallel": {
              "type": "array",
              "items": {
                "type": "object",
                "properties": {
                  "agent": {
                    "type": "string"
                  },
                  "task": {
                    "type": "string"
                  },
                  "label": {
                    "type": "string"
                  },
                  "model": {
                    "type": "string"
                  },
                  "options": {
                    "type": "string"
                  }
                }
              }
            }
          }
        }
      },
      "script": {
        "type": "string"
      },
      "concurrency": {
        "type": "integer",
        "description": "Default 8"
      },
      "usageBudget": {
        "type": "object",
        "properties": {
          "costUsd": {
            "type": "number",
            "description": "Dollar limit of the whole run"
          }
        }
      },
      "timeoutMs": {
        "type": "integer",
        "description": "For the whole run"
      },
      "options": {
        "type": "string",
        "description": "Here or on a step: any other fields, as a JSON object"
      },
      "async": {
        "type": "boolean",
        "description": "Run in the background, and return at once"
      },
      "action": {
        "type": "string",
        "description": "Default: run. wait without id waits for all your runs",
        "enum": [
          "run",
          "validate",
          "list",
          "status",
          "wait",
          "steer",
          "pause",
          "stop",
          "resume",
          "reply",
          "diff",
          "apply",
          "discard",
          "guide"
        ]
      },
      "id": {
        "type": "string",
        "description": "A run's ID"
      },
      "step": {
        "type": "string",
        "description": "One child's ID or label"
      },
      "only": {
        "type": "string",
        "enum": [
          "complete"
        ]
      },
      "message": {
        "type": "string",
        "description": "For steer, reply and resume"
      }
    }
  }
} as const;

export const OFFERS = [
  {
    "action": "reply",
    "key": "r",
    "name": "reply",
    "asks": "message",
    "question": "Reply to"
  },
  {
    "action": "steer",
    "key": "s",
    "name": "steer",
    "asks": "message",
    "question": "Steer"
  },
  {
    "action": "pause",
    "key": "p",
    "name": "pause",
    "asks": "nothing",
    "question": ""
  },
  {
    "action": "stop",
    "key": "x",
    "name": "stop",
    "asks": "consent",
    "question": "Stop"
  },
  {
    "action": "resume",
    "key": "c",
    "name": "resume",
    "asks": "message",
    "question": "Resume, with a message or none,"
  },
  {
    "action": "follow_up",
    "key": "c",
    "name": "follow up",
    "asks": "message",
    "question": "Follow up on"
  },
  {
    "action": "diff",
    "key": "d",
    "name": "diff",
    "asks": "nothing",
    "question": ""
  },
  {
    "action": "apply",
    "key": "a",
    "name": "apply",
    "asks": "consent",
    "question": "Apply the complete work of"
  }
] as const;
