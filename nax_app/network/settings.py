"""Reads the proxy and certificate variables, for the server's HTTP library and the command line's alike.

A variable in lower case wins over the same one in upper case. The operating system's own proxy settings are not read.
"""

import base64
import os
import re
import ssl
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import getproxies_environment

from nax_app import __version__

USER_AGENT = f"nax-app/{__version__}"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
CERTIFICATE_ADVICE = "If a private CA signed its certificate, set SSL_CERT_FILE to that CA's PEM file"
PROXY_ADVICE = "Check the address and password in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, or add the host to NO_PROXY"


class NetworkSettingError(OSError):
    """Its message names the variable and never quotes a proxy's address, which may hold a password."""


@dataclass(frozen=True)
class Proxy:
    url: str  # without the password, so that no library's error can quote it
    headers: dict[str, str] = field(repr=False)


@dataclass(frozen=True)
class Network:
    proxies: dict[str, Proxy]  # by the scheme of the call
    no_proxy: frozenset[str]
    tls: ssl.SSLContext | None  # None leaves the library's own certificates in place

    def proxy_for(self, scheme: str, host: str, port: int | None) -> Proxy | None:
        # A proxy would reach its own machine instead of this one, and could read the call's token.
        if scheme == "http" and host in LOOPBACK:
            return None
        names = (f".{host}", f".{host}:{port or (443 if scheme == 'https' else 80)}")
        if any(entry == "*" or name.endswith(f".{entry.lstrip('*.')}") for entry in self.no_proxy for name in names):
            return None
        return self.proxies.get(scheme)


def read_network() -> Network:
    """Raises `NetworkSettingError`."""
    given = {name: value.strip() for name, value in getproxies_environment().items()}
    if given.get("all", "").lower().startswith("socks"):  # it is set for other programs, and must not stop this one
        del given["all"]
    sources = {scheme: scheme if given.get(scheme) else "all" for scheme in ("https", "http")}
    proxies = {scheme: _proxy(source, given[source]) for scheme, source in sources.items() if given.get(source)}
    return Network(proxies, frozenset(re.findall(r"[^\s,]+", given.get("no", "").lower())), _tls())


def _proxy(source: str, typed: str) -> Proxy:
    try:
        url = urlsplit(typed if "://" in typed else f"http://{typed}")
        address = url.netloc.rpartition("@")[2]
        is_usable = (
            url.scheme in ("http", "https")
            and re.fullmatch(r"(([\w-]{1,63}\.)*[\w-]{1,63}\.?|\[[\da-fA-F:.]+\])(:\d+)?", address, re.ASCII)
            and url.port != 0
            and not (url.path.strip("/") or url.query or url.fragment)
        )
    except ValueError:
        is_usable = False
    if not is_usable:
        name = f"{source}_proxy" if f"{source}_proxy" in os.environ else f"{source.upper()}_PROXY"
        raise NetworkSettingError(
            f"{name}: it is not the address of an HTTP proxy. Write it as http://host:port or "
            "http://user:password@host:port, with any / ? or # in the password percent-encoded."
        )
    headers = {}
    if url.username or url.password:
        credentials = unquote_to_bytes(os.fsencode(f"{url.username}:{url.password or ''}"))
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
    return Proxy(f"{url.scheme}://{address}", headers)


def _tls() -> ssl.SSLContext | None:
    path = os.environ.get("SSL_CERT_FILE", "").strip()
    if not path:
        return ssl.create_default_context() if os.environ.get("SSL_CERT_DIR") else None
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(os.path.expanduser(path))  # OpenSSL would pass over a bad file in silence
    except OSError as error:
        cause = "it holds no valid PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise NetworkSettingError(
            f"SSL_CERT_FILE: the file cannot be used ({cause}). "
            "Set it to the path of a readable file with your CA's certificate in PEM format, or unset it."
        ) from None
    return context
