import { once } from "node:events";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";

export function isLocal(address: string): boolean {
  return /^(localhost|127\.[\d.]+|\[::1\])$/.test(new URL(address).hostname);
}

/** A GET of a preview. One of a local server goes to that server, since no DNS knows its name. */
export async function visit(
  preview: string,
  server: string,
  headers: Record<string, string> = {},
): Promise<IncomingMessage> {
  const { host, pathname } = new URL(preview);
  const url = new URL(pathname, isLocal(server) ? server : preview);
  const options = { headers: { ...headers, host }, signal: AbortSignal.timeout(60_000), agent: false };
  const [reply] = await once((url.protocol === "https:" ? httpsRequest : httpRequest)(url, options).end(), "response");
  return reply;
}

export const PREVIEW_REMEDY = "They need a wildcard DNS record and route; all else works without.";
