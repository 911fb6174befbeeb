name: nax-app
description: Carry out a step that the nax-app GitHub App has dispatched.

inputs:
  server:
    description: The App's NAX_PUBLIC_URL.
    required: true
  ticket:
    description: The ticket of an agent step. The action claims it, runs the agents and reports.
  github-token:
    description: Fetches the run's commit and pushes what an agent publishes. It is left out of the agents' environment.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    # Actions does not enforce `required`, and a variable that nobody has set arrives as empty text.
    - name: Check the server's address
      if: inputs.server == ''
      shell: bash
      run: |
        echo "::error title=nax-app::The input 'server' is empty. Set the Actions variable NAX_SERVER to the App's NAX_PUBLIC_URL."
        exit 1

    # The venv is never activated, so the agents get the PATH and the Python that the workflow set up.
    # -I keeps the workspace and the job's PYTHONPATH out of nax-app's imports.
    - name: Install nax-app
      shell: bash
      env:
        SOURCE: ${{ github.action_path }}
      run: |
        cd "$RUNNER_TEMP"
        if [ ! -x nax-app/bin/pip ]; then
          for python in python3 python3.{14..11} python ""; do
            if [ -z "$python" ]; then
              echo "::error title=nax-app::nax-app needs Python 3.11 or newer on the PATH. Add actions/setup-python before this step."
              exit 1
            fi
            "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
          done
          if ! "$python" -I -m venv nax-app; then
            echo "::error title=nax-app::$python cannot make a venv. Install python3-venv, or add actions/setup-python before this step."
            exit 1
          fi
        fi
        nax-app/bin/python -I -m pip install --quiet --disable-pip-version-check --no-compile \
          --constraint "$SOURCE/constraints.txt" "$SOURCE"

    - name: Run nax-app
      shell: bash
      env:
        NAX_SERVER: ${{ inputs.server }}
        NAX_TICKET: ${{ inputs.ticket }}
        NAX_GITHUB_TOKEN: ${{ inputs.github-token }}
      run: |
        if [ -n "$NAX_TICKET" ]; then
          arguments=(work "--ticket=$NAX_TICKET")
        else
          echo "::error title=nax-app::The input 'ticket' is empty. Pass on the ticket that the App dispatched."
          exit 1
        fi
        unset NAX_TICKET
        exec "$RUNNER_TEMP/nax-app/bin/python" -I -m nax_app "${arguments[@]}"
