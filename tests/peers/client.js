// Drives a server with an official TypeScript client, and prints what the client returned.
// Usage: node client.js PLAN, where PLAN is JSON: {sdk, era, command, calls, answers}.
// In place of `command` it may have `url` and `headers`.

const plan = JSON.parse(process.argv[2]);
const [{ Client }, { StdioClientTransport }] = await Promise.all(
  plan.sdk === "ts1"
    ? [import("@modelcontextprotocol/sdk/client/index.js"), import("@modelcontextprotocol/sdk/client/stdio.js")]
    : [import("@modelcontextprotocol/client"), import("@modelcontextprotocol/client/stdio")],
);

const options = plan.era === "auto" ? { versionNegotiation: { mode: "auto" } } : {};
const capabilities = plan.answers.length > 0 ? { elicitation: {} } : {};
const client = new Client({ name: plan.sdk, version: "1" }, { ...options, capabilities });
const questions = [];
if (capabilities.elicitation) {
  const method =
    plan.sdk === "ts1" ? (await import("@modelcontextprotocol/sdk/types.js")).ElicitRequestSchema : "elicitation/create";
  client.setRequestHandler(method, ({ params }) => plan.answers[questions.push(params.message) - 1]);
}
if (plan.url) {
  const { StreamableHTTPClientTransport } = await import(
    plan.sdk === "ts1" ? "@modelcontextprotocol/sdk/client/streamableHttp.js" : "@modelcontextprotocol/client"
  );
  await client.connect(new StreamableHTTPClientTransport(new URL(plan.url), { requestInit: { headers: plan.headers } }));
} else {
  const [command, ...args] = plan.command;
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
}

async function perform({ uri, task, ...call }) {
  if (uri) return client.readResource({ uri });
  if (!task) return client.callTool(call);
  let last;
  for await (last of client.experimental.tasks.callToolStream(call, undefined, { task }));
  if (last.error) throw last.error;
  return last.result;
}

const { tools } = await client.listTools();
const results = [];
for (const call of plan.calls) {
  results.push(await perform(call).catch(({ code, data }) => ({ thrown: { code, data } })));
}
console.log(JSON.stringify({ version: client.getNegotiatedProtocolVersion?.(), tools, results, questions }));
await client.close();
