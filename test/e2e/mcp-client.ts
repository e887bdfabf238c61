import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { origin } from "./client.ts";

export async function connect(key, query = "", options = {}) {
  const client = new Client({ name: "test", version: "1" }, options);
  const requestInit = { headers: { authorization: `Bearer ${key}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(`${origin}/mcp${query}`), { requestInit }));
  return client;
}

/** A tool's text, with "ERROR " before it if it failed. */
export async function textFrom(client, name, input = {}, options = undefined) {
  const { content, isError } = await client.callTool({ name, arguments: input }, options);
  return (isError ? "ERROR " : "") + content.map(({ text, mimeType }) => text ?? `<${mimeType}>`).join("\n");
}
