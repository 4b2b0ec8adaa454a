export const ASK_TITLE = "muster:ask";
export const HALT_COMMAND = "muster-halt";
export const IDLE_COMMAND = "muster-idle";
export const SUBAGENT_TOOL = {
    "name": "subagent",
    "summary": "Delegate work to child agents: one, several in parallel, or a chain",
    "description": "Delegates work, and returns the answers. Give one of: `task`; `tasks`, which run side by side; or `chain`, whose steps run in order and see {previous}. A child knows only its task. Allowed agents: ",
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
                        }
                    }
                }
            }
        }
    }
};
