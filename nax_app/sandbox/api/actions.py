"""Workflows, dispatches, runs, their jobs and re-runs."""

import json
import operator
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from aiohttp import web

from nax_app.sandbox import shapes
from nax_app.sandbox.api.call import Call, Refusal, found, not_found, optional, parse_time, reply, required
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.actions import RerunRefused, Workflow, WorkflowRun
from nax_app.sandbox.model.jobs import Job

MAX_INPUTS = 25
MAX_INPUTS_ON_ENTERPRISE_SERVER = 10
MAX_INPUT_CHARACTERS = 65_535
DOWNLOAD_LIFETIME = timedelta(minutes=1)
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}

routes = Routes()


def _workflow(call: Call) -> Workflow:
    name = call.args["workflow"]
    return found(next((each for each in call.repo.workflows() if name in (each.file, str(each.id))), None))


def find_run(call: Call) -> WorkflowRun:
    wanted = int(call.args["id"])
    return found(next((run for run in reversed(call.repo.workflow_runs) if run.id == wanted), None))


@routes.on("GET", "{repo}/actions/workflows", "actions")
def list_workflows(call: Call) -> web.Response:
    return call.page(call.repo.workflows(), shapes.workflow, "workflows")


@routes.on("GET", "{repo}/actions/workflows/{workflow}", "actions")
def get_workflow(call: Call) -> web.Response:
    return reply(shapes.workflow(_workflow(call)))


def _check_input(name: str, value: object, rules: Mapping[str, Any]) -> None:
    if isinstance(value, dict | list):
        raise Refusal(422, f"Invalid value for input '{name}'")
    if value is None or value == "":
        if str(rules.get("required")).lower() == "true" and not rules.get("default"):
            raise Refusal(422, f"Required input '{name}' not provided")
        return
    text = value if isinstance(value, str) else json.dumps(value)
    allowed = {"choice": rules.get("options", []), "boolean": ["true", "false"]}.get(str(rules.get("type")))
    if allowed is not None and text not in allowed:
        raise Refusal(422, f"Provided value '{text}' for input '{name}' not in the list of allowed values")


def _check_inputs(inputs: Mapping[str, object], declared: Mapping[str, Mapping[str, Any]], most: int) -> None:
    if len(inputs) > most:
        raise Refusal(
            422, f"Invalid request.\n\nNo more than {most} properties are allowed; {len(inputs)} were supplied."
        )
    if len(json.dumps(inputs, ensure_ascii=False, separators=(",", ":"))) > MAX_INPUT_CHARACTERS:
        raise Refusal(422, "inputs are too large.")
    if unexpected := [name for name in inputs if name not in declared]:
        raise Refusal(422, f"Unexpected inputs provided: {json.dumps(unexpected)}")
    for name, rules in declared.items():
        _check_input(name, inputs.get(name), rules)


@routes.on("POST", "{repo}/actions/workflows/{workflow}/dispatches", "actions")
def dispatch(call: Call) -> web.Response:
    repo, file = call.repo, _workflow(call).file
    ref, inputs = required(call.body, "ref", str), optional(call.body, "inputs", dict) or {}
    wants_details = optional(call.body, "return_run_details", bool)
    if call.github.enterprise_server and "return_run_details" in call.body:
        raise Refusal(422, 'Invalid request.\n\n"return_run_details" is not a permitted key.')
    if file in repo.disabled_workflows:
        raise Refusal(422, "Cannot trigger a 'workflow_dispatch' on a disabled workflow")
    if not repo.head(ref.removeprefix("refs/heads/")):
        raise Refusal(422, f"No ref found for: {ref}")
    declared = repo.workflow(file, ref).dispatch_inputs
    if declared is None:
        raise Refusal(422, "Workflow does not have 'workflow_dispatch' trigger")
    _check_inputs(inputs, declared, MAX_INPUTS_ON_ENTERPRISE_SERVER if call.github.enterprise_server else MAX_INPUTS)
    run = repo.run_workflow(file, inputs, call.token.actor, ref=ref)
    if wants_details and call.github.returns_run_details:
        return reply({"workflow_run_id": run.id, "run_url": run.api_url, "html_url": run.html_url})
    return web.Response(status=204)


def _is_within(moment: datetime, span: str) -> bool:
    """GitHub's search syntax for times: `>=a`, `<b`, `a..b`, or one day."""
    if match := re.fullmatch(r"([<>]=?)(.+)", span):
        return bool(_COMPARISONS[match[1]](moment, parse_time(match[2])))
    start, dots, end = span.partition("..")
    if not dots:
        return moment.date() == parse_time(span).date()
    return (start == "*" or parse_time(start) <= moment) and (end == "*" or moment <= parse_time(end))


def _passes_filters(run: WorkflowRun, query: Mapping[str, str]) -> bool:
    facts = {"actor": run.actor.login, "branch": run.ref, "event": run.event, "head_sha": run.head_sha}
    return (
        all(query.get(name, fact) == fact for name, fact in facts.items())
        and query.get("status", run.status) in (run.status, run.conclusion)
        and ("created" not in query or _is_within(run.created_at, query["created"]))
    )


@routes.on("GET", "{repo}/actions/runs", "actions")
@routes.on("GET", "{repo}/actions/workflows/{workflow}/runs", "actions")
def list_runs(call: Call) -> web.Response:
    file, now = _workflow(call).file if "workflow" in call.args else None, call.github.clock.epoch()
    runs = [
        run
        for run in reversed(call.repo.workflow_runs)
        if file in (None, run.workflow) and run.visible_at <= now and _passes_filters(run, call.query)
    ]
    return call.page(runs, shapes.workflow_run, "workflow_runs")


@routes.on("GET", "{repo}/actions/runs/{id#}", "actions")
def get_run(call: Call) -> web.Response:
    return reply(shapes.workflow_run(find_run(call)))


@routes.on("POST", "{repo}/actions/runs/{id#}/cancel", "actions")
def cancel_run(call: Call) -> web.Response:
    run = find_run(call)
    if run.status == "completed":
        raise Refusal(409, "Cannot cancel a workflow run that is completed.")
    run.finish("cancelled")
    return reply({}, 202)


def _job(call: Call) -> Job:
    wanted = int(call.args["id"])
    jobs = (job for run in reversed(call.repo.workflow_runs) for job in run.all_jobs)
    return found(next((job for job in jobs if job.id == wanted), None))


@routes.on("GET", "{repo}/actions/runs/{id#}/jobs", "actions")
def list_jobs(call: Call) -> web.Response:
    run = find_run(call)
    jobs = run.all_jobs if call.query.get("filter") == "all" else run.jobs
    return call.page([job for job in jobs if job.is_listed], shapes.job, "jobs")


@routes.on("GET", "{repo}/actions/runs/{id#}/attempts/{attempt#}/jobs", "actions")
def list_jobs_of_attempt(call: Call) -> web.Response:
    run, attempt = find_run(call), int(call.args["attempt"])
    if not 1 <= attempt <= run.attempt:
        raise not_found()
    return call.page([job for job in run.all_jobs if job.attempt == attempt and job.is_listed], shapes.job, "jobs")


@routes.on("GET", "{repo}/actions/jobs/{id#}", "actions")
def get_job(call: Call) -> web.Response:
    return reply(shapes.job(_job(call)))


@routes.on("GET", "{repo}/actions/jobs/{id#}/logs", "actions")
def job_log(call: Call) -> web.Response:
    job = _job(call)
    if job.status != "completed" or job.runner_id is None:
        raise not_found()
    key = secrets.token_hex(16)
    call.github.downloads[key] = (call.github.clock.now() + DOWNLOAD_LIFETIME, job.log_file())
    return web.Response(status=302, headers={"Location": f"{call.github.url}/_storage/job-logs.txt?sig={key}"})


@contextmanager
def _refusing_reruns() -> Iterator[None]:
    try:
        yield
    except RerunRefused as refusal:
        raise Refusal(403, str(refusal)) from None


@routes.on("POST", "{repo}/actions/jobs/{id#}/rerun", "actions")
def rerun_job(call: Call) -> web.Response:
    job = _job(call)
    with _refusing_reruns():
        job.run.rerun(call.token.actor, job=job)
    return reply({}, 201)


@routes.on("POST", "{repo}/actions/runs/{id#}/rerun-failed-jobs", "actions")
def rerun_failed_jobs(call: Call) -> web.Response:
    with _refusing_reruns():
        find_run(call).rerun_failed(call.token.actor)
    return reply({}, 201)


@routes.on("POST", "{repo}/actions/runs/{id#}/rerun", "actions")
def rerun_run(call: Call) -> web.Response:
    run = find_run(call)
    with _refusing_reruns():
        run.check_rerun()
        run.rerun(by=call.token.actor)
    return reply({}, 201)
