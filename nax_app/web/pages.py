"""Renders a page, under a policy that lets it load nothing from another host."""

from typing import Any

import jinja2
from aiohttp import web

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("nax_app.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def page(template: str, status: int = 200, *, posts_to: str = "", **values: Any) -> web.Response:
    policy = (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        f"base-uri 'none'; frame-ancestors 'none'; form-action 'self' {posts_to}"
    )
    headers = {
        "Content-Security-Policy": policy.strip(),
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    html = templates.get_template(template).render(**values)
    return web.Response(status=status, text=html, content_type="text/html", headers=headers)
