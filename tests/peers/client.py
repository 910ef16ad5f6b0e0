"""Drives a server with the official Python client, and prints what the client returned.

Usage: python client.py PLAN, where PLAN is JSON: {era, command, calls, answers}.
In place of `command` it may have `url` and `headers`.
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult, Implementation


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def transport(plan):
    if "url" in plan:
        http = httpx2.AsyncClient(headers=plan.get("headers"), timeout=60)
        return streamable_http_client(plan["url"], http_client=http)
    command, *args = plan["command"]
    return StdioServerParameters(command=command, args=args, env=dict(os.environ))


async def main(plan):
    server = transport(plan)
    info = Implementation(name="python", version="1")
    questions = []

    async def answer(_context, params):
        questions.append(params.message)
        return ElicitResult(**plan["answers"][len(questions) - 1])

    callback = answer if plan["answers"] else None
    async with Client(server, mode=plan["era"], client_info=info, elicitation_callback=callback) as client:
        tools = plain(await client.list_tools())["tools"]
        results = [plain(await client.call_tool(call["name"], call["arguments"])) for call in plan["calls"]]
        print(json.dumps({"version": client.protocol_version, "tools": tools, "results": results, "questions": questions}))


asyncio.run(main(json.loads(sys.argv[1])))
