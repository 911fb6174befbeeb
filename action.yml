name: nax-app
description: Hold a job until a person approves it, start a nax-app flow, verify a job's ticket, report a step's outputs, or run an agent step.

inputs:
  server:
    description: The App's NAX_PUBLIC_URL.
    required: true
  gate:
    description: >-
      The gate's name. The job stops here, and the App re-runs it after the approval.
      Give one of gate, start, verify, report, ticket and claim.
  environment:
    description: >-
      With gate, the environment whose rules decide. By default, the one with the gate's name, if there is one.
      With verify, also fails the job unless its step passed that environment's gate.
    default: (not given)
  approvers:
    description: With gate, the logins and org/team names that may approve, with commas between.
    # This default lets the action refuse a list that is given but empty, as it is when a variable is not set.
    default: (any writer)
  count:
    description: With gate, how many must approve, as a number or all. By default, 1.
  flow:
    description: With gate, the flow on the default branch whose steps decide.
  instructions:
    description: With gate, text for the approvers.
  check:
    description: With gate, the name of a check to keep on the pull request. It passes when the approved job has succeeded.
  fail:
    description: With gate, false lets the step succeed while it waits. Every later step and job must then test the output approved.
    default: "true"
  start:
    description: The flow to start. The job goes on without waiting.
  issue:
    description: With gate or start, the issue or pull request to wait on. By default, the App opens an issue, or a gate uses its job's pull request.
  attach:
    description: With gate, start or report, text files to show and commit, one path on each line.
  inputs:
    description: With gate or start, the run's inputs, one key=value on each line.
  key:
    description: With gate or start, cancels the older runs that have the same key and the same gate or flow.
  verify:
    description: The ticket of a workflow step. The job fails unless the App dispatched it with this ticket.
  require-approval:
    description: With verify, true also fails the job unless the last gate approved the commit that the job gets.
    default: "false"
  report:
    description: >-
      The ticket that this Actions run has verified or claimed. After verify, the action sends outputs and attach.
      After claim, it sends the agent's files and edits.
  status:
    description: With report after claim, anything but success fails the agent step.
    default: ${{ job.status }}
  outputs:
    description: With report, values for the flow's later steps, one key=value on each line.
  ticket:
    description: The ticket of an agent step. The action runs the agents and reports what they did.
  claim:
    description: The ticket of an agent step. The action checks out the run's commit, and the job's next steps are the agent.
  github-token:
    description: Fetches the run's commit and pushes what an agent publishes. It is left out of the agents' environment.
    default: ${{ github.token }}

outputs:
  run-id:
    description: After gate, start, verify or claim, the run's id.
    value: ${{ steps.nax.outputs.run-id }}
  issue:
    description: After start, the number of the run's issue.
    value: ${{ steps.nax.outputs.issue }}
  url:
    description: After gate or start, the address at which people answer.
    value: ${{ steps.nax.outputs.url }}
  sha:
    description: After verify, claim or a gate that passed, the run's commit. Check this one out.
    value: ${{ steps.nax.outputs.sha }}
  source-run-id:
    description: After verify or a gate that passed, the id of the Actions run that started the flow, if one did.
    value: ${{ steps.nax.outputs.source-run-id }}
  inputs:
    description: After verify or a gate that passed, the run's inputs as JSON.
    value: ${{ steps.nax.outputs.inputs }}
  answer:
    description: After verify or a gate that passed, the latest human.json, or null.
    value: ${{ steps.nax.outputs.answer }}
  approved:
    description: After gate or verify, true if the job is approved, and otherwise empty.
    value: ${{ steps.nax.outputs.approved }}
  approved-by:
    description: After verify or a gate that passed, the login that completed the approval.
    value: ${{ steps.nax.outputs.approved-by }}
  agent:
    description: After claim, the agent's name. It is empty if there is nothing for an agent to do.
    value: ${{ steps.nax.outputs.agent }}
  model:
    description: After claim, the model that the flow gives the agent, if any.
    value: ${{ steps.nax.outputs.model }}
  prompt-file:
    description: After claim, the file that holds the prompt.
    value: ${{ steps.nax.outputs.prompt-file }}
  result-file:
    description: After claim, where the agent's result goes.
    value: ${{ steps.nax.outputs.result-file }}
  ask-file:
    description: After claim, where the agent may write a question.
    value: ${{ steps.nax.outputs.ask-file }}
  output-file:
    description: After claim, where the agent may write outputs.
    value: ${{ steps.nax.outputs.output-file }}
  folder:
    description: After claim, the folder of those four files, which is outside the checkout.
    value: ${{ steps.nax.outputs.folder }}

runs:
  using: composite
  steps:
    # Actions does not enforce `required`, and an input that is empty looks the same as one that was left out.
    - name: Check the inputs
      shell: bash
      env:
        HAS_SERVER: ${{ inputs.server != '' }}
        MODES: ${{ inputs.gate != '' && 'g' || '' }}${{ inputs.start != '' && 's' || '' }}${{ inputs.verify != '' && 'v' || '' }}${{ inputs.report != '' && 'r' || '' }}${{ inputs.ticket != '' && 't' || '' }}${{ inputs.claim != '' && 'c' || '' }}
        HAS_START_OPTIONS: ${{ inputs.issue != '' || inputs.inputs != '' || inputs.key != '' }}
        HAS_ATTACH: ${{ inputs.attach != '' }}
        HAS_OUTPUTS: ${{ inputs.outputs != '' }}
        HAS_GATE_OPTIONS: ${{ inputs.approvers != '(any writer)' || inputs.count != '' || inputs.flow != '' || inputs.instructions != '' || inputs.check != '' }}
        HAS_ENVIRONMENT: ${{ inputs.environment != '(not given)' }}
        REQUIRE_APPROVAL: ${{ inputs.require-approval }}
        FAIL: ${{ inputs.fail }}
      run: |
        fail() { echo "::error title=nax-app::$1"; exit 1; }
        if [ "$HAS_SERVER" != true ]; then
          fail "The input 'server' is empty. Set the Actions variable NAX_SERVER to the App's NAX_PUBLIC_URL."
        elif [ -z "$MODES" ]; then
          fail "The inputs 'gate', 'start', 'verify', 'report', 'ticket' and 'claim' are all empty. A gate needs a name. A job that the App did not dispatch has no ticket: start it through its flow."
        elif [ "${#MODES}" -gt 1 ]; then
          fail "Give only one of the inputs 'gate', 'start', 'verify', 'report', 'ticket' and 'claim'."
        elif [ "$HAS_START_OPTIONS" = true ] && [ "$MODES" != s ] && [ "$MODES" != g ]; then
          fail "The inputs 'issue', 'inputs' and 'key' go only with 'start' or 'gate'. Remove them."
        elif [ "$HAS_ATTACH" = true ] && [[ "$MODES" != [gsr] ]]; then
          fail "The input 'attach' goes only with 'start', 'gate' or 'report'. Remove it."
        elif [ "$HAS_OUTPUTS" = true ] && [ "$MODES" != r ]; then
          fail "The input 'outputs' goes only with 'report'. Move it to a step of its own, after 'verify'."
        elif [ "$HAS_GATE_OPTIONS" = true ] && [ "$MODES" != g ]; then
          fail "The inputs 'approvers', 'count', 'flow', 'instructions' and 'check' go only with 'gate'. Remove them."
        elif [ "$HAS_ENVIRONMENT" = true ] && [[ "$MODES" != [gv] ]]; then
          fail "The input 'environment' goes only with 'gate' or 'verify'. Remove it."
        fi
        case "$FAIL" in
          true | True | TRUE) ;;
          false | False | FALSE) [ "$MODES" = g ] || fail "The input 'fail' goes only with 'gate'. Remove it." ;;
          *) fail "The input 'fail' must be true or false." ;;
        esac
        case "$REQUIRE_APPROVAL" in
          false | False | FALSE) ;;
          true | True | TRUE) [ "$MODES" = v ] || fail "The input 'require-approval' goes only with 'verify'. Remove it." ;;
          *) fail "The input 'require-approval' must be true or false." ;;
        esac

    - name: Run nax-app
      id: nax
      shell: bash
      env:
        NAX_SERVER: ${{ inputs.server }}
        NAX_GITHUB_TOKEN: ${{ inputs.github-token }}
        NAX_WITH_TICKET: ${{ inputs.ticket }}
        NAX_WITH_CLAIM: ${{ inputs.claim }}
        NAX_WITH_STATUS: ${{ inputs.status }}
        NAX_WITH_VERIFY: ${{ inputs.verify }}
        NAX_WITH_REQUIRE_APPROVAL: ${{ inputs.require-approval }}
        NAX_WITH_REPORT: ${{ inputs.report }}
        NAX_WITH_OUTPUTS: ${{ inputs.outputs }}
        NAX_WITH_GATE: ${{ inputs.gate }}
        NAX_WITH_ENVIRONMENT: ${{ inputs.environment }}
        NAX_WITH_APPROVERS: ${{ inputs.approvers }}
        NAX_WITH_COUNT: ${{ inputs.count }}
        NAX_WITH_FLOW: ${{ inputs.flow }}
        NAX_WITH_INSTRUCTIONS: ${{ inputs.instructions }}
        NAX_WITH_CHECK: ${{ inputs.check }}
        NAX_WITH_FAIL: ${{ inputs.fail }}
        NAX_WITH_START: ${{ inputs.start }}
        NAX_WITH_ISSUE: ${{ inputs.issue }}
        NAX_WITH_ATTACH: ${{ inputs.attach }}
        NAX_WITH_INPUTS: ${{ inputs.inputs }}
        NAX_WITH_KEY: ${{ inputs.key }}
      # This must work in the bash 3.2 of macOS and in Git Bash on Windows.
      run: |
        # The search leaves the workspace, where a file such as .python-version could choose the interpreter.
        # It reads GITHUB_ACTION_PATH, because the expression github.action_path names the host's folder in a container job.
        probe='import json, ssl, sys; assert sys.version_info >= (3, 9); sys.stdout.write(sys.executable)'
        for name in python3 python python3.{14..9}; do
          found=$(cd "$GITHUB_ACTION_PATH" && "$name" -I -S -X utf8 -c "$probe" 2>/dev/null) || found=""
          if [ -n "$found" ]; then break; fi
        done
        if [ -z "$found" ]; then
          echo "::error title=nax-app::nax-app needs Python 3.9 or newer on the PATH, with its whole standard library. Add actions/setup-python before this step, or install python3 in the job's container."
          exit 1
        fi

        # Each value is joined to its option, or follows `--`, so that none can be read as an option.
        add_each_line() {
          while read -r line; do
            line=${line%"${line##*[![:space:]]}"}
            if [ -n "$line" ]; then arguments+=("$1=$line"); fi
          done <<< "$2"
        }
        add_environment() {
          if [ "$NAX_WITH_ENVIRONMENT" != "(not given)" ]; then arguments+=("--environment=$NAX_WITH_ENVIRONMENT"); fi
        }
        if [ -n "$NAX_WITH_TICKET" ]; then
          arguments=(work "--ticket=$NAX_WITH_TICKET")
        elif [ -n "$NAX_WITH_CLAIM" ]; then
          arguments=(claim "--ticket=$NAX_WITH_CLAIM")
        elif [ -n "$NAX_WITH_VERIFY" ]; then
          arguments=(verify "--ticket=$NAX_WITH_VERIFY")
          if [[ "$NAX_WITH_REQUIRE_APPROVAL" != [Ff]* ]]; then arguments+=(--require-approval); fi
          add_environment
        elif [ -n "$NAX_WITH_REPORT" ]; then
          arguments=(report "--ticket=$NAX_WITH_REPORT" "--status=$NAX_WITH_STATUS")
          add_each_line --output "$NAX_WITH_OUTPUTS"
          add_each_line --attach "$NAX_WITH_ATTACH"
          export MSYS2_ARG_CONV_EXCL='*'
        else
          if [ -n "$NAX_WITH_GATE" ]; then
            arguments=(gate "--count=$NAX_WITH_COUNT" "--flow=$NAX_WITH_FLOW" "--instructions=$NAX_WITH_INSTRUCTIONS")
            if [ -n "$NAX_WITH_CHECK" ]; then arguments+=("--check=$NAX_WITH_CHECK"); fi
            if [ "$NAX_WITH_APPROVERS" != "(any writer)" ]; then arguments+=("--approvers=$NAX_WITH_APPROVERS"); fi
            if [[ "$NAX_WITH_FAIL" == [Ff]* ]]; then arguments+=(--no-fail); fi
            add_environment
          else
            arguments=(start)
          fi
          arguments+=("--issue=$NAX_WITH_ISSUE" "--key=$NAX_WITH_KEY")
          add_each_line --attach "$NAX_WITH_ATTACH"
          add_each_line --input "$NAX_WITH_INPUTS"
          arguments+=(-- "${NAX_WITH_GATE:-$NAX_WITH_START}")
          export MSYS2_ARG_CONV_EXCL='*' # Git Bash would turn a value such as /api into a Windows path
        fi
        unset "${!NAX_WITH_@}"

        # -I and -S keep the workspace, PYTHONPATH and installed packages out of the imports, and -B writes no files.
        # These are options and not variables, so the agents get the environment that the workflow set up.
        launch='import runpy, sys; sys.path.append(sys.argv.pop(1)); runpy.run_module("nax_app.runner", run_name="__main__")'
        exec "$found" -I -S -B -X utf8 -c "$launch" "$GITHUB_ACTION_PATH" "${arguments[@]}"
