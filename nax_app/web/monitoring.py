"""/healthz says that the process answers, /readyz that it can take and do work, and /metrics is for Prometheus."""

import secrets

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from nax_app import __version__
from nax_app.core.state.run import Status
from nax_app.store import missed, set_aside, statistics
from nax_app.web.api.errors import ApiError, bearer_token
from nax_app.web.services import services_of

routes = web.RouteTableDef()


@routes.get("/healthz")
async def alive(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@routes.get("/readyz")
async def ready(request: web.Request) -> web.Response:
    services = services_of(request)
    await services.intake.check_storage()
    if not services.worker.is_running:
        return web.Response(status=503, text="The worker is not running.\n")
    return web.Response(text="ready\n")


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    services = services_of(request)
    token = services.settings.metrics_token
    if token is None:
        raise web.HTTPNotFound
    if not secrets.compare_digest(bearer_token(request).encode(), token.get_secret_value().encode()):
        raise ApiError(401, "UNAUTHENTICATED", "The token is not NAX_METRICS_TOKEN.")

    engine, now, registry = services.engine, services.now(), CollectorRegistry()
    registry.register(engine.answer_to_dispatch)

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, registry=registry)

    gauge("nax_build_info", "The version that this replica runs.", "version").labels(__version__).set(1)

    waiting = gauge("nax_backlog", "Work that is waiting.", "kind")
    age = gauge("nax_oldest_work_age_seconds", "How long the oldest of it has waited.", "kind")
    for kind, (count, since) in (await engine.db.read(statistics.backlog, now)).items():
        waiting.labels(kind).set(count)
        age.labels(kind).set((now - since).total_seconds() if since else 0)

    runs, counted = gauge("nax_runs", "Unfinished runs.", "status"), await engine.db.read(statistics.unfinished_runs)
    for status in (Status.RUNNING, Status.AWAITING_HUMAN, Status.FAILED):
        runs.labels(status.value).set(counted.get(status.value, 0))

    oldest = gauge("nax_oldest_run_age_seconds", "How long the oldest run in this state has been in it.", "state")
    for state, since in (await engine.db.read(statistics.oldest_runs)).items():
        oldest.labels(state).set((now - since).total_seconds() if since else 0)

    aside = gauge("nax_run_set_aside", "A run that cannot be read, or a part that cannot be rendered.", "run", "part")
    for note in await engine.db.read(set_aside.notes):
        aside.labels(note.run_id, note.part).set(1)

    quota = gauge("nax_github_quota_remaining", "Requests left this hour, as this replica last saw.", "installation")
    for client in engine.installations.values():
        if client.quota:
            quota.labels(client.id).set(client.quota.remaining)

    if swept_until := (await engine.db.read(missed.progress)).swept_until:
        meaning = "Time since missed webhooks were last looked for."
        gauge("nax_sweep_age_seconds", meaning).set((now - swept_until).total_seconds())
    return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})
