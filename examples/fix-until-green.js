// Runs the tests, and gives each failure to a dearer model than the last, in a worktree. Ends in one patch.
//   muster run examples/fix-until-green.js --args '{"test": "npm test", "models": ["haiku", "sonnet", "opus"]}'
export const meta = { name: "fix-until-green", description: "Mends failing tests with the cheapest model that can" };

const { test = "npm test", models = ["inherit"] } = args ?? {};
const runTests = (worktree) => agent("", { run: test, label: "tests", worktree, allowFailure: true });

let result = await runTests(true);
if (result.exitCode === 0) return "The tests pass already.";

let worktree = true;
for (const model of models) {
  const task = `Make \`${test}\` pass. It prints:\n\n${(result.stdout + result.stderr).slice(-4000)}`;
  await agent(task, { agent: "worker", model, worktree, as: "fix", label: model, allowFailure: true });
  worktree = { from: "fix" };
  result = await runTests(worktree);
  if (result.exitCode === 0) return `The tests pass, after a fix by ${model}.`;
}
throw new Error(`\`${test}\` still fails`);
