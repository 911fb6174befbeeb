"""One JSON object a line, or plain lines at a terminal. Credentials are blanked wherever they turn up."""

import logging
import re
import sys
from typing import Any, TextIO

import structlog

_SECRET = re.compile(
    r"gh[opsur]_[\w.-]+|nax_[\w-]{43}"  # GitHub's tokens, and the keys of sessions
    r"|xox[a-z]-[\w-]+"  # Slack's
    r"|eyJ[\w-]+\.[\w-]+\.[\w-]+"  # JWTs
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----"
    r"|(?<=://)[^/\s@]+(?=@)",  # the password in a database's address
    re.DOTALL,
)


def configure(level: str, stream: TextIO = sys.stderr) -> None:
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    common: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
        _redact,
    ]
    render = plain if stream.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*common, render],
        wrapper_class=structlog.make_filtering_bound_logger(level.lower()),
        logger_factory=structlog.WriteLoggerFactory(stream),
    )
    libraries = logging.StreamHandler(stream)
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=common))
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)


def _redact(_logger: Any, _method: str, event: Any) -> Any:
    return {key: _SECRET.sub("[secret]", value) if isinstance(value, str) else value for key, value in event.items()}
