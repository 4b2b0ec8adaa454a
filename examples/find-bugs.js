// Finds bugs, and keeps those that at least two of three sceptics cannot refute.
//   muster run examples/find-bugs.js -t src/importer --max-cost 5
export const meta = {
  name: "find-bugs",
  description: "Finds bugs in a folder, and has three sceptics judge each",
  phases: [{ title: "Find" }, { title: "Judge" }],
};

const BUGS = {
  type: "object",
  required: ["bugs"],
  properties: { bugs: { type: "array", items: { type: "string" }, maxItems: 10 } },
};
const VERDICT = { type: "object", required: ["real"], properties: { real: { type: "boolean" } } };
const DOUBTS = ["the code never runs that way", "a caller prevents it", "it is intended"];

phase("Find");
const found = await agent(`Find bugs in ${args ?? "this project"}. Give each one's file, line and effect.`, {
  agent: "scout",
  schema: BUGS,
});
if (!found) return "The search has failed.";
log(`${found.bugs.length} bugs to judge`);

phase("Judge");
const judged = await pipeline(found.bugs, async (bug, _, index) => {
  const votes = await parallel(
    DOUBTS.map((doubt) => () => {
      const options = { agent: "reviewer", label: `bug ${index + 1}`, schema: VERDICT };
      return agent(`Someone reports: ${bug}\n\nTry to show that ${doubt}. Is the bug real?`, options);
    }),
  );
  return votes.filter((vote) => vote?.real).length >= 2 ? bug : null;
});
return judged.filter(Boolean);
