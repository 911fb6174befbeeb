"""A company's network on loopback: a CONNECT proxy that wants a password, and HTTPS signed by a private CA."""

import asyncio
import base64
import ssl
from contextlib import AsyncExitStack, suppress

import trustme
from yarl import URL

PASSWORD = "hunter2%2F%C3%A9"
_AUTHORIZATION = b"Basic " + base64.b64encode("nax:hunter2/é".encode())


class CompanyNetwork(AsyncExitStack):
    def __init__(self, folder):
        super().__init__()
        self.ca_file = str(folder / "ca.pem")
        self.tunnels, self.connections = [], []
        """The HTTPS address of each connection that the proxy made, and of each that was served."""
        self._served, self._tasks = set(), set()
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        ca = trustme.CA()
        ca.cert_pem.write_to_path(self.ca_file)
        ca.issue_cert("127.0.0.1").configure_cert(self._tls)

    async def __aenter__(self):
        self.push_async_callback(self._hang_up)
        self.proxy = f"http://nax:{PASSWORD}@127.0.0.1:{await self._listen(self._tunnel)}"
        return self

    async def https_for(self, plain_url):
        async def serve(reader, writer):
            self.connections.append(address)
            await _relay(reader, writer, URL(plain_url).port)

        address = f"https://127.0.0.1:{await self._listen(serve, self._tls)}"
        self._served.add(address)
        return address

    async def _tunnel(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        address = f"https://{head.split()[1].decode()}"
        if _AUTHORIZATION not in head or address not in self._served:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return
        self.tunnels.append(address)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await _relay(reader, writer, URL(address).port)

    async def _listen(self, handle, tls=None):
        async def serve(reader, writer):
            self._tasks.add(asyncio.current_task())
            with suppress(OSError, EOFError, asyncio.CancelledError):
                await handle(reader, writer)
            writer.transport.abort()

        server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
        self.callback(server.close)
        return server.sockets[0].getsockname()[1]

    async def _hang_up(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)


async def _relay(reader, writer, port):
    async def copy(source, sink):
        with suppress(OSError):
            while chunk := await source.read(65536):
                sink.write(chunk)
        sink.close()

    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
    finally:
        far_writer.transport.abort()
