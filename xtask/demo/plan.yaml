task: Review the shopping cart, and mend what is wrong
usageBudget:
  costUsd: { soft: 0.40, hard: 0.50 }
chain:
  - agent: scout
    label: map
    task: Map this repository for its reviewers.
  - parallel:
      - agent: reviewer
        label: correctness
        task: "Check that the code is correct. The scout says: {previous}"
      - agent: reviewer
        label: tests
        task: "Check what the tests miss. The scout says: {previous}"
      - agent: reviewer
        label: simplicity
        task: "Check for code that could go. The scout says: {previous}"
  - label: summary
    task: "Merge these reviews into one list:\n\n{previous}"
  - agent: worker
    label: fix
    task: "Mend these faults:\n\n{previous}"
    acceptance:
      verify: [node --test]
