# pi writes, Codex and Claude Code review, and pi mends what they found. One budget covers all three.
#   muster run examples/three-agents.yaml -t "Add a --verbose flag"
usageBudget: { tokens: { soft: 400000, hard: 500000 } }
chain:
  - agent: worker
    label: implement
    task: "{task}"
  - parallel:
      - agent: reviewer
        backend: codex
        label: codex review
        task: "Review the uncommitted change for correctness. Its purpose: {task}"
      - agent: reviewer
        backend: claude
        label: claude review
        task: "Review the uncommitted change for missing tests. Its purpose: {task}"
  - label: repair
    task: "Mend what these reviews rightly found in the uncommitted change, and say what you left.\n\n{previous}"
