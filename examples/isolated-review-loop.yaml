# Implement, then review and fix until clean, all in one worktree. Your checkout stays as it is.
#   muster run examples/isolated-review-loop.yaml -t "Make the importer skip blank lines"
#   muster apply ID --branch importer
worktree: true
chain:
  - { agent: worker, label: implement, task: "{task}" }
  - repeat:
      - agent: reviewer
        label: review
        as: review
        task: "Review the changes in this worktree, which are meant to do this: {task}"
        outputSchema:
          type: object
          required: [clean, findings]
          properties:
            clean: { type: boolean }
            findings: { type: array, items: { type: string } }
      - agent: worker
        label: fix
        when: { output: review, path: /clean, equals: false }
        task: "Fix these findings: {outputs.review}"
    until: { output: review, path: /clean, equals: true }
    maxRounds: 3
