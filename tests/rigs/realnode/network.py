"""The pods' network: one bridge, and relays from it to servers on loopback."""

import asyncio
import socket
from contextlib import closing, suppress
from typing import Any

from yarl import URL

from autoscaler.sandbox.errors import SandboxError
from tests.rigs.realnode.isolation import run

NODE_ADDRESS = "10.88.0.1"
API_SERVICE = ("10.0.0.1", 443)
_BRIDGE = "pods"

CNI_CONFIG: dict[str, Any] = {
    "cniVersion": "0.4.0",
    "name": _BRIDGE,
    "plugins": [
        {
            "type": "bridge",
            "bridge": _BRIDGE,
            "ipam": {
                "type": "host-local",
                "subnet": "10.88.0.0/16",
                "gateway": NODE_ADDRESS,
                "routes": [{"dst": "0.0.0.0/0", "gw": NODE_ADDRESS}],
            },
        }
    ],
}


def add_bridge() -> None:
    if any(name == _BRIDGE for _, name in socket.if_nameindex()):
        raise SandboxError("These namespaces have had a real node: start each in a run of its own")
    # Without an address of its own it borrows a pod's, and connections hang when that pod leaves.
    run("ip", "link", "add", _BRIDGE, "address", "02:00:00:00:00:01", "type", "bridge")
    for address in (f"{NODE_ADDRESS}/16", f"{API_SERVICE[0]}/32"):
        run("ip", "address", "add", address, "dev", _BRIDGE)
    run("ip", "link", "set", _BRIDGE, "up")


async def relay(url: str, host: str = NODE_ADDRESS, port: int = 0) -> asyncio.Server:
    """Pass connections to an address that pods can reach on to the server at a URL."""
    server = URL(url)

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            while chunk := await reader.read(2**16):
                writer.write(chunk)
                await writer.drain()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            replies, requests = await asyncio.open_connection(server.host, server.port)
            await asyncio.gather(copy(reader, requests), copy(replies, writer))

    return await asyncio.start_server(connect, host, port)
