# A planner writes a plan, you read it, and only your yes starts the worker.
#
#   muster run examples/plan-approve-build.yaml -t "Add a --verbose flag"
chain:
  - agent: planner
    label: plan
    task: "{task}"
  - approve: |
      {previous}

      Build this?
  - agent: worker
    label: build
    task: |
      Carry out this approved plan:

      {previous}
