# Runs the linter, pays a fixer only if it fails, and writes a report whatever happened.
#   muster run examples/lint-and-fix.yaml
usageBudget: { costUsd: 2 }
chain:
  - { run: npm run lint, label: lint, as: lint, allowFailure: true }
  - agent: worker
    label: fix
    when: { output: lint, path: /exitCode, notEquals: 0 }
    task: "Fix what the linter reports:\n\n{previous}"
    acceptance: { verify: [npm run lint] }
  - { run: cat > lint-report.md, label: report, task: "# Lint\n\n{previous}\n", always: true }
