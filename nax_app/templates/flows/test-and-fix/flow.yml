# Comment `/nax run test-and-fix` on an issue that says what is wanted. The agent is in .github/nax.yml.
title: Implement until the tests pass
steps:
  - id: implement
    title: Implement
    agents: [coder]
    prompt: implement.md
    input: [{step: test}] # after a failure, this is its cause and the end of its log
    publish: pull-request

  - id: test
    title: Tests
    type: workflow
    workflow: run-tests.yml
    inputs: {ticket: "${ticket}"}
    onFailure: [implement, implement, help] # one target for each failure in a row
    next: review

  - id: help
    title: The tests failed three times
    type: human
    input: [{step: test}]
    instructions: Request changes to give the agent a hint, or push a fix and approve to run the tests again.
    approval: {onApprove: test, onRequestChanges: implement}

  - id: review
    title: The tests pass. Accept the change?
    type: human
    input: [{step: implement}]
    approval: {onRequestChanges: implement}
