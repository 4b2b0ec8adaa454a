# muster run examples/audit-on-cluster.yaml -t "unchecked errors"
# `cluster` is a machine in your settings (docs/scaling.md). Change it to another's name, or to `local`.
usageBudget: { costUsd: { hard: 10 } }
chain:
  - agent: scout
    label: pick files
    task: "List the files that are most likely to have: {task}"
    as: picked
    outputSchema:
      type: object
      required: [files]
      properties:
        files: { type: array, maxItems: 32, items: { type: string } }
  - expand: { from: { output: picked, path: /files }, item: file, maxItems: 32 }
    concurrency: 32
    parallel:
      agent: reviewer
      machine: cluster
      label: "{file}"
      task: "Audit {file} for: {task}"
  - label: report
    task: "Merge these findings, worst first:\n\n{previous}"
