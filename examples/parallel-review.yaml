# Three reviewers look at one thing from three sides, and a fourth child merges what they find.
#
#   muster run examples/parallel-review.yaml -t "the uncommitted changes"
chain:
  - phase: Review
    parallel:
      - agent: reviewer
        label: correctness
        task: Review {task} for correctness. Look for wrong results, unhandled errors and missed edge cases.
      - agent: reviewer
        label: tests
        task: Review {task} for test coverage. Name each behaviour that could break without a test failing.
      - agent: reviewer
        label: simplicity
        task: Review {task} for simplicity. Point out what could be removed, reused or named better.
  - phase: Report
    label: summary
    task: |
      Merge these reviews of {task} into one list, most serious first.
      Drop duplicates, and keep each finding's file and line.

      {previous}
