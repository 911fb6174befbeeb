# Comment `/nax run review` on an issue that says what is wanted. The agent is in .github/nax.yml.
title: Change and review
steps:
  - id: change
    title: Make the change
    agents: [coder]
    prompt: change.md
    publish: pull-request

  - id: review
    title: Review the change
    type: human
    input: [{step: change, results: all}]
    instructions: Read the pull request. A request for changes sends your note to the agent, which updates it.
    approval:
      onRequestChanges: change
