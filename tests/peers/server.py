"""Serves the tools echo, wipe and pay over HTTP on loopback with the official Python SDK, in both eras.

It prints its URL, and ends when its standard input does.
"""

import os
import socket
import sys
import threading
from typing import Annotated

import uvicorn
from mcp.server import MCPServer
from pydantic import Field

server = MCPServer("peer", log_level="ERROR")


@server.tool()
def echo(text: str, region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})] = "") -> str:
    return text


@server.tool()
def wipe() -> str:
    return "wiped"


@server.tool()
def pay(amount: float = 0) -> str:
    return "paid"


def end_with_input():
    sys.stdin.read()
    os._exit(0)


threading.Thread(target=end_with_input, daemon=True).start()
listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
