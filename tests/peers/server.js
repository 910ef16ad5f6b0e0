// Serves the tools echo, wipe and pay over HTTP on loopback with an official TypeScript SDK, and
// prints its URL. It ends when its standard input does.
// Usage: node server.js KIND, where KIND is one of the keys of `kinds` below.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { z } from "zod";

function withTools(McpServer) {
  const server = new McpServer({ name: "peer", version: "1" });
  const say = (text) => ({ content: [{ type: "text", text }] });
  const region = z.string().meta({ "x-mcp-header": "Region" }).optional();
  server.registerTool("echo", { inputSchema: z.object({ text: z.string(), region }) }, ({ text }) => say(text));
  server.registerTool("wipe", {}, () => say("wiped"));
  server.registerTool("pay", { inputSchema: z.object({ amount: z.number().optional() }) }, () => say("paid"));
  return server;
}

/** Streamable HTTP with sessions, in the handshake era only. */
async function ts1() {
  const { McpServer } = await import("@modelcontextprotocol/sdk/server/mcp.js");
  const { StreamableHTTPServerTransport } = await import("@modelcontextprotocol/sdk/server/streamableHttp.js");
  const sessions = new Map();
  return async (request, response) => {
    const id = request.headers["mcp-session-id"];
    if (id) return sessions.has(id) ? sessions.get(id).handleRequest(request, response) : response.writeHead(404).end();
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
      onsessionclosed: (id) => sessions.delete(id),
    });
    await withTools(McpServer).connect(transport);
    await transport.handleRequest(request, response);
  };
}

/** The HTTP+SSE transport of 2024-11-05. */
async function sse() {
  const { McpServer } = await import("@modelcontextprotocol/sdk/server/mcp.js");
  const { SSEServerTransport } = await import("@modelcontextprotocol/sdk/server/sse.js");
  const sessions = new Map();
  return async (request, response) => {
    if (request.method !== "GET") {
      const transport = sessions.get(new URL(request.url, origin()).searchParams.get("sessionId"));
      return transport ? transport.handlePostMessage(request, response) : response.writeHead(405).end();
    }
    const transport = new SSEServerTransport("/messages", response);
    sessions.set(transport.sessionId, transport);
    await withTools(McpServer).connect(transport);
  };
}

/** Both eras, without sessions. */
async function ts2() {
  const { McpServer, createMcpHandler } = await import("@modelcontextprotocol/server");
  const handler = createMcpHandler(() => withTools(McpServer));
  return async (request, response) => {
    const { method, headers, url } = request;
    const body = method === "POST" ? Readable.toWeb(request) : undefined;
    const reply = await handler.fetch(new Request(origin() + url, { method, headers, body, duplex: "half" }));
    response.writeHead(reply.status, Object.fromEntries(reply.headers));
    await pipeline(reply.body ?? [], response).catch(() => response.destroy());
  };
}

const kinds = { ts1, ts2, sse };
const http = createServer(await kinds[process.argv[2]]());
const origin = () => `http://127.0.0.1:${http.address().port}`;
http.listen(0, "127.0.0.1", () => console.log(`${origin()}/mcp`));
process.stdin.on("end", () => process.exit()).resume();
