# Two takes on one job, each as a branch with its child's own commits.
#   muster run examples/a-branch-each.yaml -t "Speed up the importer"
#   muster diff ID --stat
#   muster apply ID --only complete --branch 'try/{label}'
chain:
  - worktree: true
    parallel:
      - { agent: worker, label: small, task: "Make the smallest change that does this, and commit it: {task}" }
      - { agent: worker, label: thorough, task: "Do this thoroughly, one commit for each part: {task}" }
