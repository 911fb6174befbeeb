
title: Deploy
steps:
  - id: gate
    title: Ship it?
    type: human
    notify: {onWait: {github: {assign: [noor], labels: [needs-review], mention: ["@omar"]}}}
  - id: ship
    type: workflow
    workflow: deploy.yml
    inputs: {sha: "${run.sha}", note: "${steps.gate.comment}"}
