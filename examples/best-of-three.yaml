# Three models try one task, each in its own worktree. Of those whose tests pass, a judge keeps the best.
usageBudget: { costUsd: 5 }
chain:
  - worktree: true
    pick: { agent: reviewer, focus: the smallest change that is right }
    parallel:
      - { agent: worker, model: opus, task: "{task}", acceptance: &tests { verify: [npm test] } }
      - { agent: worker, model: sonnet, task: "{task}", acceptance: *tests }
      - { agent: worker, model: haiku, task: "{task}", acceptance: *tests }
