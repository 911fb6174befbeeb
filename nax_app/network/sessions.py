"""Opens the aiohttp sessions that call GitHub and the notification channels."""

import aiohttp
from yarl import URL

from nax_app.network.settings import CERTIFICATE_ADVICE, PROXY_ADVICE, USER_AGENT, read_network


def open_session(timeout: aiohttp.ClientTimeout, most_connections: int = 100) -> aiohttp.ClientSession:
    network = read_network()

    # aiohttp's `trust_env` would also take passwords from ~/.netrc, and read the environment again for each request.
    async def through_proxy(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        if proxy := network.proxy_for(request.url.scheme, request.url.host or "", request.url.port):
            request.update_proxy(URL(proxy.url), None, proxy.headers)
            if not request.is_ssl():  # there is no CONNECT request to carry them
                request.headers.update(proxy.headers)
        return await send(request)

    return aiohttp.ClientSession(
        timeout=timeout,
        connector=aiohttp.TCPConnector(limit=most_connections, ssl=network.tls or True),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": USER_AGENT},
        middlewares=[through_proxy] if network.proxies else [],
    )


def cause_of(error: Exception) -> str:
    """Say why a call failed. The error's own text is left out, because it may quote a secret address."""
    match error:
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered HTTP {error.status}. {PROXY_ADVICE}"
        case aiohttp.ClientProxyConnectionError():
            return f"the proxy cannot be reached. {PROXY_ADVICE}"
        case aiohttp.ClientConnectorCertificateError():
            return f"it is not trusted. {CERTIFICATE_ADVICE}"
    return type(error).__name__
