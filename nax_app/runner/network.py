"""Sends one HTTP request, through the proxy and with the certificates that the job's environment names."""

from __future__ import annotations

import http.client
import os
import re
import ssl
import urllib.request
from urllib.parse import urlsplit

from nax_app import __version__
from nax_app.runner.errors import JobError

_TIMEOUT_SECONDS = 60


class Unavailable(Exception):
    """A failure that may pass, so the request is worth another try."""


class Untrusted(Unavailable):
    """A failure of TLS that most likely needs a change to a setting. The message says which."""


def is_address(url: str, schemes: tuple[str, ...] = ("http", "https")) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in schemes and parts.path.isascii() and not re.search(r"[\x00-\x20\x7f]", url)


class Network:
    def __init__(self) -> None:
        self._certificates = _certificates()

    def send(self, method: str, url: str, token: str, body: bytes | None = None) -> tuple[int, bytes]:
        """Return the answer's status and body, or raise `Unavailable`."""
        parts = urlsplit(url)
        name, colon, port = parts.netloc.partition(":")
        host = name.encode("idna").decode() + colon + port  # urllib would put the name into a header as it was typed
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        request = urllib.request.Request(parts._replace(netloc=host).geturl(), body, headers, method=method)
        variable, proxy = _proxy_for(parts.scheme, host)
        # urllib's usual opener follows redirects, which would hand the token to another address.
        opener = urllib.request.OpenerDirector()
        opener.addheaders = [("User-Agent", f"nax-app/{__version__}")]
        opener.add_handler(urllib.request.ProxyHandler({parts.scheme: proxy} if proxy else {}))
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler(context=self._certificates))
        try:
            with opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
                return response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise Untrusted(
                f"The certificate of {host} is not trusted ({cause.verify_message.rstrip('.')}). If a private CA "
                "signed it, set SSL_CERT_FILE to that CA's PEM file. Otherwise check `server` and the certificate."
            )
        if isinstance(cause, ssl.SSLError) and getattr(cause, "reason", "") == "WRONG_VERSION_NUMBER":
            raise Untrusted(f"{host} does not speak HTTPS. Set `server` to the App's NAX_PUBLIC_URL.")
        route = f", through the proxy in {variable}" if proxy else ""
        raise Unavailable(f"{str(cause) or type(cause).__name__}{route}")


def _proxy_for(scheme: str, host: str) -> tuple[str, str]:
    """Return the variable that applies and its proxy, or "". A proxy that the call does not use cannot fail it."""
    given = {name: value.strip() for name, value in urllib.request.getproxies().items()}
    source = scheme if given.get(scheme) else "all"
    variable, proxy = f"{source.upper()}_PROXY", given.get(source, "")
    if not proxy or urllib.request.proxy_bypass(host):
        return variable, ""
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not is_address(proxy, ("http",)):
        # The value is not shown, because it may hold a password.
        advice = f"Write it as http://host:port, or add {host} to NO_PROXY."
        raise JobError(f"{variable} is not the address of a plain HTTP proxy, the only kind a job can use. {advice}")
    return variable, proxy


def _certificates() -> ssl.SSLContext:
    context = ssl.create_default_context()
    # OpenSSL reads this variable by itself, but says nothing if the file is unusable.
    if path := os.environ.get("SSL_CERT_FILE"):
        try:
            context.load_verify_locations(path)
        except OSError as error:
            why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise JobError(f"SSL_CERT_FILE is {path}, which is unusable: {why}. Set it to a CA's PEM file.") from None
    return context
