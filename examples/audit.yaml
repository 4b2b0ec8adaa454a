# muster run examples/audit.yaml --args '{"files": ["src/a.py", "src/b.py"]}' --arg focus=leaks
name: audit
description: Audits each file, and ranks the findings
args: { files: null, focus: security }
chain:
  - expand: { from: { arg: files }, item: file, key: "" }
    parallel:
      agent: scout
      label: "{file}"
      systemPrompt: You audit one file. Report only what you can point to by its line.
      task: "Audit {file} for {args.focus}"
    allowFailure: true
  - agent: reviewer
    task: "Rank these findings, the worst first:\n\n{previous}"
