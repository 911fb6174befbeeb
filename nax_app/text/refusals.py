"""Why something was not done, and what to do. Every surface shows these same words."""

from nax_app.core import limits
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Origin, Via
from nax_app.core.state.visits import Ask, Job
from nax_app.text import holds, inputs, outcomes, usage
from nax_app.text.markdown import clip, code, inert, inline, listed, moment, paragraphs, plain_text
from nax_app.text.usage import ON_GITHUB, Spelling

_SHOWS_USAGE = (Reason.BARE_APPROVAL, Reason.INVALID_ACTION, Reason.INVALID_VALUE)
_ABOUT_THE_PERSON = (
    *(Reason.NO_ACCESS, Reason.NOT_AN_APPROVER, Reason.SEAT_GIVEN_AWAY),
    *(Reason.CANNOT_DELEGATE, Reason.CANNOT_OVERRIDE, Reason.DEPLOY_UNDER_WAY),
)
_ABOUT_A_REVIEW = (Reason.REVIEW_OUTDATED, Reason.NO_ROUTE_FOR_CHANGES)
_ABOUT_THE_START = (
    *(Reason.NOT_STARTED_BY, Reason.MISSING_INPUT, Reason.INVALID_INPUT, Reason.NO_ISSUE),
    *(Reason.ALREADY_RUNNING, Reason.ISSUE_TAKEN, Reason.ACTOR_HAS_NO_ACCESS),
)
_ABOUT_A_GATE = (
    *(Reason.INVALID_GATE, Reason.GATE_MISPLACED, Reason.GATE_JOB_NOT_FOUND),
    *(Reason.GATE_ENDED, Reason.NEWER_GATE, Reason.WRONG_ENVIRONMENT, Reason.POLICY_UNREADABLE),
)

_MISPLACED_GATE = {
    "two checks": "The flow {flow} already has the check {check}. Remove `check` from the gate.",
    "two gates": "This job already has the gate {gate}, and a job can have only one. Move the other to its own job.",
    "shared name": (
        "The job {job} already has a gate named {gate} in this Actions run. "
        "Give each gate its own name. In a matrix, put the matrix value in the name."
    ),
    "job name": "Several jobs are named {job}, so the App could not tell which to re-run. Give each its own `name`.",
    "flow and approvers": "A flow sets its own approvers. Remove `approvers` and `count` from the step, or `flow`.",
    "own rules": (
        "The environment {environment}, which {repository} defines, says who approves this job. "
        "Remove `approvers`, `count` and `flow` from the step."
    ),
    "no human step": "The flow {flow} has no human step, so nobody could approve this job. Add one.",
    "publishes": (
        "The flow {flow} opens a pull request, so its approvals would be for another commit than this job runs. "
        "Use a flow without `publish`."
    ),
}

_ADVICE_FOR_A_BOT = {
    "unlisted": "To allow it, add it to `allowActors` in the flow or in `.github/nax.yml`, on the default branch.",
    "not in flow": "To allow it, add it to the flow's own `allowActors`, which replaces the one in the settings.",
    "on a fork": (
        "`allowActors` does not apply to a pull request from a fork. Someone with write access must start the run."
    ),
}


def explain(refusal: Refusal, spell: Spelling = ON_GITHUB) -> str:
    details = refusal.details
    match refusal.reason:
        case Reason.UNKNOWN_COMMAND:
            guess = f" Did you mean {spell(details['suggestion'])}?" if details["suggestion"] else ""
            return f"{code(details['typed'])} is not a command.{guess} {spell('help')} lists them."
        case Reason.NEAR_COMMAND:
            return f"That is not a command, so nothing was done. Start a new comment with {spell(details['verb'])}."
        case Reason.COMMAND_IS_QUESTION:
            return f"That reads as a question, so nothing was done. If you mean it, send {spell(details['verb'])}."
        case Reason.UNKNOWN_FLOW | Reason.INVALID_FLOW | Reason.FLOW_DISABLED:
            return _about_the_flow(refusal, spell)
        case reason if reason in (*_ABOUT_THE_PERSON, *_ABOUT_A_REVIEW):
            return (_about_a_review if reason in _ABOUT_A_REVIEW else _about_the_person)(refusal, spell)
        case reason if reason in (*_ABOUT_THE_START, *_ABOUT_A_GATE):
            return (_about_a_gate if reason in _ABOUT_A_GATE else _about_the_start)(refusal, spell)
        case Reason.SUPERSEDED | Reason.SUBJECT_CHANGED if any(details.values()):
            return _no_longer_current(refusal)
        case Reason.ALREADY_RESOLVED:
            since = f" The run has since failed. {spell.retry_or_stop}" if details.get("failed") else ""
            return _already_resolved(details["ask"]) + since
        case Reason.TOO_LATE:
            return f"That came after the deadline of {moment(details['deadline'])}, so the step has timed out."
        case Reason.INVALID_VALUE:
            return _invalid_value(details["problems"])
        case Reason.REASON_REQUIRED:
            command, _ = usage.COMMANDS["changes" if details["action"] == "request_changes" else details["action"]]
            example = spell(command.removeprefix("/nax "))
            return f"Say why, in {limits.REASON_MIN_CHARACTERS} characters or more: {example}."
        case Reason.CHECKLIST_INCOMPLETE:
            numbers = [str(number) for number in details["missing"]]
            return f"Still to tick: {listed(numbers)}. Send {spell('check ' + ','.join(numbers))}, then approve."
        case Reason.WRONG_JOB:
            return f"This job cannot use the ticket, because {details['why']}."
    return _without_details(spell)[refusal.reason]


def _without_details(spell: Spelling) -> dict[Reason, str]:
    return {
        Reason.COMMAND_NOT_FIRST: "A command counts only on the first line of a comment. Send it again on its own.",
        Reason.FORMATTED_COMMAND: "Send the command as plain text, without backticks, asterisks or indentation.",
        Reason.TWO_COMMANDS: "That comment has two commands, so neither was carried out. Send one at a time.",
        Reason.BARE_APPROVAL: "That does not count as an answer. To give one, comment:",
        Reason.FORK: (
            "This pull request comes from a fork, and a step of the flow would run its code. To allow that, set "
            "`allowForks: true` in `.github/nax.yml`."
        ),
        Reason.NO_CHECKS_PERMISSION: (
            "`check` needs the permission `checks: write`, which the App does not have on this repository. "
            "Ask the App's owner to add it and have it accepted. `nax-app doctor` gives the link."
        ),
        Reason.NOT_INSTALLED: "The App is not installed on this repository. Install it, from its page on GitHub.",
        Reason.PULL_CLOSED: "The pull request was closed without being merged. Reopen it and run the workflow again.",
        Reason.PULL_NOT_NAMED: (
            "On `pull_request_target`, GitHub tells the App only the name of the pull request's branch, and the "
            "App cannot tell from it which pull request this is. Set `issue` to the pull request's number."
        ),
        Reason.PULL_MOVED: "The pull request has a newer commit than this job built. Run the workflow on that one.",
        Reason.SUPERSEDED: "A later job has already started this flow with the same key. Go on with that run instead.",
        Reason.SELF_APPROVAL: (
            "This step forbids self-approval, and you started the run or wrote the pull request. "
            "Someone else has to answer."
        ),
        Reason.SEAT_TAKEN: (
            "Someone has already approved for your team. The remaining approvals have to come from the other approvers."
        ),
        Reason.NO_RUN: f"There is no run here. Start one with {spell('run <flow>')}; {spell('help')} lists the flows.",
        Reason.RUN_FINISHED: (
            f"The run has already ended. Start another with {spell('run <flow>')}, "
            "or, if a workflow started it, run that workflow again."
        ),
        Reason.RUN_FAILED: f"The run has failed, so it cannot be answered now. {spell.retry_or_stop}",
        Reason.NOT_FAILED: (
            f"The run has not failed, so there is nothing to retry. {spell('status')} shows where it is."
        ),
        Reason.FAILED_AGAIN: "The run was retried and has failed again since. Read the new failure before you retry.",
        Reason.NOT_WAITING: f"The run is not waiting for a person. {spell('status')} shows where it is.",
        Reason.NOTHING_TO_OVERRIDE: (
            "The run is not waiting for a deploy window or a freeze, so there is nothing to override. "
            f"{spell('status')} shows where it is."
        ),
        Reason.OVERRIDE_BEFORE_APPROVAL: (
            "An override skips a window or a freeze, but never an approval. Send it again once the step is approved."
        ),
        Reason.OVERRIDE_WITHOUT_RULES: (
            "The environment's rules cannot be read, so the App cannot tell who may override. "
            f"{spell('status')} says why. Send it again once they can be read."
        ),
        Reason.ALREADY_VOTED: "Your approval is already counted. Someone else has to give the next one.",
        Reason.TOO_EARLY: "That was sent before the card appeared, so it does not count. Read the card, then answer.",
        Reason.OUTDATED_COMMAND: (
            f"The run has changed since that was sent, so it does not count. See {spell('status')}, and send it "
            "again if you still mean it."
        ),
        Reason.SUBJECT_CHANGED: (
            "The pull request has a commit that the card did not show, so that answer does not count. "
            "Answer the card for the new commit."
        ),
        Reason.CARD_EDITED: (
            "Someone edited or deleted the card, so that answer does not count. "
            "A new card replaces it: answer that one."
        ),
        Reason.KEY_CHANGED: (
            "The server's record key has changed, so it cannot check the card and that answer does not count. "
            "A new card replaces it: answer that one."
        ),
        Reason.REVIEW_NOT_ACCEPTED: f"A review does not answer this step. {spell('status')} shows what does.",
        Reason.REVIEW_DISMISSED: "That review has been dismissed, so it does not count.",
        Reason.INVALID_ACTION: "This step cannot be answered that way.",
        Reason.NOTE_TOO_LONG: f"The text is over the limit of {limits.NOTE_CHARACTERS:,} characters. Shorten it.",
        Reason.TICKET_VOID: "The ticket is no longer valid, because its run was stopped, has failed or has moved on.",
        Reason.TICKET_TAKEN: "Another job has already used this ticket.",
    }


def explain_with_usage(refusal: Refusal, run: Run | None) -> str:
    ask = run.open_ask if run and refusal.reason in _SHOWS_USAGE else None
    spell = usage.spelling_for(run)
    return paragraphs(explain(refusal, spell), usage.how_to_answer(ask, spell) if ask else None)


def rerun_refused(run: Run, reason: str) -> str:
    """Return GitHub's reason with advice that fits it. A reason that is not known here gets no guess."""
    assert run.origin.gate
    start_again = "A retry cannot help, so stop this run and start the workflow again."
    advice_by_words = {
        "disabled": "Enable the workflow on the repository's Actions page.",
        "not accessible": "The App needs write access to Actions. `nax-app doctor` checks its permissions.",
        "month": f"GitHub re-runs a job for only 30 days. {start_again}",
        "50": f"GitHub allows 50 re-runs of one Actions run. {start_again}",
    }
    advice = next((advice for words, advice in advice_by_words.items() if words in reason.lower()), "")
    return f"GitHub would not re-run the job `{run.origin.gate.job_name}`: {reason}\n{advice}".strip()


def dispatch_refused(job: Job, reason: str) -> str:
    """Return GitHub's reason with advice that fits it. A reason that is not known here gets no guess."""
    sizes = {key: len(value) for key, value in job.inputs.items()}
    longest = max(sizes, key=sizes.__getitem__, default="")
    start_again = "A retry sends the same inputs, so stop this run and start another"
    needs_the_trigger = f"It needs `workflow_dispatch` and each input, on the default branch and on `{job.ref}`."
    # The first two come first because GitHub quotes the input's value or name in them.
    advice_by_words = {
        "allowed values": f"Make the workflow accept that value. {start_again} if the value is wrong.",
        "required input": f"Give that input a `default` in the workflow. {start_again} to give it a value.",
        "properties are allowed": (
            f"Enterprise Server up to 3.20 takes 10 inputs, and this step has {len(sizes)}. {start_again} with fewer."
        ),
        "unexpected inputs": needs_the_trigger,
        "no ref found": f"Create the branch or tag `{job.ref}`, or correct the step's `ref` and start another run.",
        "too large": (
            f"GitHub takes 65,535 characters of inputs in all, and `{longest}` has {sizes.get(longest, 0):,}. "
            f"{start_again} with less text, or let the workflow read long answers from `verify`'s outputs."
        ),
        "disabled workflow": "Enable the workflow on the repository's Actions page.",
        "not accessible": "The App needs write access to Actions. `nax-app doctor` checks its permissions.",
        "workflow_dispatch": needs_the_trigger,
        "not found": needs_the_trigger,
    }
    advice = next((advice for words, advice in advice_by_words.items() if words in reason.lower()), "")
    return f"GitHub would not start `{job.workflow}`: {reason}\n{advice}".strip()


def flow_list(flows: list[str], spell: Spelling = ON_GITHUB) -> str:
    if not flows:
        return f"There are no flows yet. Add `.github/nax-flows/<id>/flow.yml` {spell.where_to_add_flows}."
    return f"Flows: {', '.join(code(flow) for flow in flows[:100])}."


def _about_the_flow(refusal: Refusal, spell: Spelling) -> str:
    details = refusal.details
    if refusal.reason == Reason.FLOW_DISABLED:
        return f"The flow {code(details['flow'])} has `disabled: true`. Remove that to run it."
    if refusal.reason == Reason.INVALID_FLOW:
        problems = "\n".join(clip(" ".join(str(problem).split()), 600) for problem in details["problems"][:30])
        if details.get("only_with_inputs"):
            advice = "A workflow would refuse the run's inputs, so nothing was started. Start it with other values:"
            return paragraphs(advice, spell.block(problems))
        return paragraphs(
            f"The flow has mistakes, so nothing was started. Fix them{spell.where_flows_are}:", spell.block(problems)
        )
    if not details["typed"]:
        return f"Name the flow: {spell('run <flow>')}. {flow_list(details['flows'], spell)}"
    guess = f" Did you mean {code(details['suggestion'])}?" if details["suggestion"] else ""
    return f"There is no flow {code(details['typed'][:100])}.{guess} {flow_list(details['flows'], spell)}"


def _about_the_start(refusal: Refusal, spell: Spelling) -> str:
    details = refusal.details
    match refusal.reason:
        case Reason.ACTOR_HAS_NO_ACCESS if "bot" in details:
            return f"This job's actor is the bot {code(details['login'])}. {_ADVICE_FOR_A_BOT[details['bot']]}"
        case Reason.NOT_STARTED_BY:
            workflows = listed([code(workflow) for workflow in details["workflows"]], "or")
            advice = "Run that workflow, or change the flow's `startedBy`."
            return f"Only {workflows} can start this flow.{_which_job(details['origin'])} {advice}"
        case Reason.MISSING_INPUT:
            return _missing_inputs(details["missing"], details["via"])
        case Reason.INVALID_INPUT:
            return inputs.refused(**details)
        case Reason.ALREADY_RUNNING if details.get("failed"):
            return f"There is already a run here, which has failed. {spell.retry_or_stop}"
        case Reason.ALREADY_RUNNING:
            return f"There is already a run here. Let it finish, or end it with {spell('stop')}."
        case Reason.NO_ISSUE:
            return f"{details['why']}. Set `issue` to the number of an issue or pull request."
        case Reason.ISSUE_TAKEN:
            return _issue_taken(details["run"], usage.spelling_for(details["run"]))
    return f"The job's actor, {code(details['login'])}, is not a person with write access. Have one start the workflow."


def gate_message(run: Run, url: str) -> str:
    """Say in one line of plain text where a gate stands, for its job's annotation."""
    job = run.open_job
    if job is None or job.rerun is None:
        return f"Waiting for approval. This job is re-run once it is approved on {url}"
    if job.claimed:
        return f"Approved on {url}"
    if held := holds.why_it_waits(run):
        return f"Approved. {plain_text(held)} See {url}"
    if run.unrecorded:
        return f"Approved. This job is re-run once the record is committed. See {url}"
    return f"Approved. This job is re-run once this attempt and any older release have ended. See {url}"


def unreadable_rules(refusal: Refusal) -> str:
    why = inert(clip(" ".join(refusal.details["why"].split()), 2000))
    return f"the rules of the environments cannot be read. {why}"


def _about_a_gate(refusal: Refusal, spell: Spelling) -> str:
    details = refusal.details
    match refusal.reason:
        case Reason.INVALID_GATE:
            problems = " ".join(clip(" ".join(problem.split()), 300) for problem in details["problems"][:5])
            return f"The gate cannot ask for approval as it is written. {problems} Check its `approvers` and `count`."
        case Reason.WRONG_ENVIRONMENT:
            return f"The gate cannot ask for approval. {inert(clip(details['why'], 1000))}"
        case Reason.POLICY_UNREADABLE:
            return (
                f"Nothing was started, because {unreadable_rules(refusal)} Once that is fixed, start the run "
                "again or re-run the job."
            )
        case Reason.GATE_MISPLACED:
            return _MISPLACED_GATE[details["mistake"]].format_map({key: code(name) for key, name in details.items()})
        case Reason.GATE_JOB_NOT_FOUND if details["by_runner"]:
            return (
                "The token does not name its job, and the App cannot tell from the runner's name which job this "
                "is. Send `RUNNER_NAME` from the job itself, and give each runner its own name."
            )
        case Reason.GATE_JOB_NOT_FOUND:
            return "This token is from a job that has ended. Call the gate from the job that is running."
        case Reason.NEWER_GATE:
            which = f" ({details['newer'].origin.source_url})" if details["newer"] else ""
            return (
                f"A newer Actions run{which} has reached this gate, so this older one may not go on. "
                "To deploy an older release on purpose, start a new Actions run."
            )
    if (run := details["run"]) is None:
        return "This attempt's gate has already ended. Re-run the job to ask again."
    if run.status == Status.FAILED:
        return (
            f"The gate's run has failed, so this job may not go on. See why on {details['url']}. {spell.retry_or_stop}"
        )
    why = f" {inline(run.log[-1].detail)}" if run.log[-1].what == "cancelled" and run.log[-1].detail else ""
    return f"The gate's run has ended ({run.status}), so this job may not go on.{why} See {details['url']}."


def _which_job(origin: Origin) -> str:
    if origin.source_workflow is None:
        return ""
    through = f", through {code(str(origin.source_reusable))}" if origin.source_reusable else ""
    return f" This job is in {code(f'{origin.source_workflow}@{origin.source_ref}')}{through}."


def _issue_taken(other: Run, spell: Spelling) -> str:
    if other.open_wait and other.status == Status.RUNNING:
        state, advice = f"waits until {moment(other.open_wait.until)}", f"Let it finish or end it with {spell('stop')}"
    elif other.status == Status.RUNNING:  # stopping it could cut a deploy short
        state, advice = "is running a step", "Let it finish"
    elif other.status == Status.FAILED:
        state, advice = "has failed", f"Finish it with {spell('retry')} or end it with {spell('stop')}"
    else:
        state, advice = "is waiting for a person", f"Answer it or end it with {spell('stop')}"
    return (
        f"Issue {other.origin.issue} already has a run, {code(other.id)}, which {state}. "
        f"{advice}, and then run this job again. Or leave `issue` out, and the App opens a new issue."
    )


def _missing_inputs(missing: dict[str, str | None], via: Via) -> str:
    """`missing` maps each reference to a key that was given and looks like a misspelling of it, if there is one."""
    names = listed([code(f"${{{name}}}") for name in list(missing)[: limits.WORKFLOW_INPUTS]])
    hints = (
        f" {code(given)} was given: did you mean {code(name.removeprefix('run.inputs.'))}?"
        for name, given in missing.items()
        if given
    )
    advice = {
        "job": "Add `key=value` to the action's `inputs`. The value may be empty.",
        "local": "Add `--input key=value`. The value may be empty.",
    }.get(via, "Only a job can give that, so start this flow from a workflow, with the action's `start`.")
    if via not in ("job", "local") and "run.sourceRunId" not in missing:
        advice += " To let people give it, declare it under the flow's `inputs`."
    return f"The flow reads {names}, which this start does not give, so nothing was started.{''.join(hints)} {advice}"


def _about_the_person(refusal: Refusal, spell: Spelling) -> str:
    details = refusal.details
    match refusal.reason:
        case Reason.NO_ACCESS:
            return f"That needs {details['permission']} access to this repository. Ask someone who has it."
        case Reason.NOT_AN_APPROVER:
            return f"Only {listed([code(name) for name in details['approvers']], 'or')} can answer this step."
        case Reason.DEPLOY_UNDER_WAY:
            approval = details["approval"]
            approvers = [code(name) for name in approval.approvers or ()]
            who = [
                *(approvers or [f"someone with {approval.permission} access"]),
                "whoever started the run",
                "an admin",
            ]
            return f"The deploy to {code(details['environment'])} is under way. Only {listed(who, 'or')} can stop it."
        case Reason.CANNOT_OVERRIDE if not details["allowed"]:
            return (
                f"The environment {code(details['environment'])} names nobody in `override`, so nobody can skip the "
                "wait."
            )
        case Reason.CANNOT_OVERRIDE:
            allowed = listed([code(name) for name in details["allowed"]], "or")
            return f"Only {allowed} can override the window and the freezes of {code(details['environment'])}."
        case Reason.SEAT_GIVEN_AWAY:
            return f"You delegated this step to {code(details['taker'])}, who now answers for you."
    if not details["login"]:
        return f"Name one person: {spell('delegate @user')}."
    return f"You cannot delegate to {code(details['login'])}. {details['why']}"


def _about_a_review(refusal: Refusal, spell: Spelling) -> str:
    details = refusal.details
    if refusal.reason == Reason.REVIEW_OUTDATED:
        reviewed = code(details["reviewed"][:7]) if details["reviewed"] else "another commit"
        return (
            f"That review is of {reviewed}, and the card asks about {code(details['asked'][:7])}, "
            "so it does not count. Reload the pull request and review it again."
        )
    withdrawn = " Your approval no longer counts." if details["withdrawn"] else ""
    return (
        f"This step has no `onRequestChanges`, so the run goes on waiting.{withdrawn} "
        f"To turn it down, comment {spell('reject <reason>')}."
    )


def _no_longer_current(refusal: Refusal) -> str:
    if refusal.reason == Reason.SUBJECT_CHANGED:
        return f"That does not count, and the run was cancelled. {refusal.details['ended']}"
    newer = refusal.details["newer"]
    if newer.origin.gate:
        return (
            f"A newer Actions run has already passed this gate, in {code(newer.id)}. "
            "To go back to the older commit on purpose, start a new Actions run."
        )
    state = "has started a step that this one would repeat" if newer.finished else "has not ended"
    return (
        f"A later job has already started {code(newer.id)} with the same key, and that run {state}. "
        "Go on with that run, or start the workflow again."
    )


def _already_resolved(ask: Ask) -> str:
    because = f" {inline(ask.cancelled_because)}" if ask.cancelled_because else ""
    # Inert, so that a late answer does not ping those who decided.
    ending = inline(outcomes.how_it_ended(ask))
    return f"{code(ask.step_id)} had already ended, so this changes nothing. {ending}.{because}"


def _invalid_value(problems: dict[str, str]) -> str:
    if list(problems) == ["value"]:
        return inline(problems["value"], 5000)
    lines = (f"- {code(key)}: {inline(problem)}" for key, problem in list(problems.items())[:40])
    return paragraphs("Nothing was submitted. Fix these, and send the whole form again:", "\n".join(lines))
