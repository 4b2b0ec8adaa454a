# A scout picks the files that bear on a question, one child reads each, and a last child answers.
#
#   muster run examples/map-reduce.yaml -t "Where do we ignore errors?"
chain:
  - agent: scout
    label: pick files
    as: picked
    task: "List the files, 20 at most, that bear on this question: {task}"
    outputSchema:
      type: object
      required: [files]
      properties:
        files: { type: array, maxItems: 20, uniqueItems: true, items: { type: string } }
  - expand:
      from: { output: picked, path: /files }
      item: file
      maxItems: 20
      onEmpty: fail
    parallel:
      label: "{file}"
      tools: [read]
      task: "Read {file}, and report with line numbers what it shows about this question: {task}"
  - label: answer
    task: |
      Answer this question from the reports below: {task}

      {previous}
