# Each child starts with an empty context, and gets only what the one before it found.
#
#   muster run examples/scout-plan-implement.yaml -t "Cache the parsed configuration"
chain:
  - agent: scout
    as: map
    task: "Find the code, tests and conventions that matter for this change: {task}"
  - agent: planner
    as: plan
    task: |
      Plan this change: {task}

      What the scout found:
      {outputs.map}
  - agent: worker
    task: |
      Make this change, and run the tests that cover it: {task}

      Follow this plan:
      {outputs.plan}
