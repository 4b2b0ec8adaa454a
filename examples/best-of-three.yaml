# Three models try one task, each in its own worktree. Of those whose tests pass, a judge keeps the best.
usageBudget: { costUsd: 5 }
chain:
  - worktree: true
    pick: { agent: reviewer, focus: the smallest change that is right }
    parallel:
      - { agent: worker, model: claude-opus-5-5, task: "{task}", acceptance: &tests { verify: [npm test] } }
      - { agent: worker, model: claude-sonnet-5-5, task: "{task}", acceptance: *tests }
      - { agent: worker, model: claude-haiku-5-5, task: "{task}", acceptance: *tests }
