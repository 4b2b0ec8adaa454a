# A worker makes a change. Then review and repair alternate until a review is clean; after three reviews
# that are not, the run fails.
#
#   muster run examples/review-until-clean.yaml -t "Add a --verbose flag"
chain:
  - agent: worker
    label: implement
    task: "{task}"
  - maxRounds: 3
    until: { output: review, path: /clean, equals: true }
    repeat:
      - agent: reviewer
        label: review
        as: review
        task: |
          Review the uncommitted changes. They are clean when nothing must be fixed before they are merged.
          Their purpose: {task}
        outputSchema:
          type: object
          required: [clean, findings]
          properties:
            clean: { type: boolean }
            findings: { type: array, items: { type: string } }
      - agent: worker
        label: repair
        when: { output: review, path: /clean, equals: false }
        task: |
          Fix these findings in the uncommitted changes, and nothing else:

          {outputs.review}
