"""Drives a server with the official Python client, and prints what the client returned.

Usage: python client.py PLAN, where PLAN is JSON: {era, command, calls, answers}.
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult, Implementation


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def main(plan):
    command, *args = plan["command"]
    server = StdioServerParameters(command=command, args=args, env=dict(os.environ))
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
