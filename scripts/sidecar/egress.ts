// Hands each outbound connection to workerd, which intercepts it, passes it on or closes it.
import type { Socket } from "node:net";
import type { Authority } from "./authority.ts";
import type { Policy } from "./policy.ts";
import { sniff } from "./sniff.ts";
import { dial, peek, readHead, splice } from "./sockets.ts";

/** How long a silent client gets before it is taken to be waiting for the server's greeting, as in SMTP or MySQL. */
const SILENCE_MS = 250;
/** On the web's ports the client always speaks first, and a pool may open a connection long before it does. */
const WEB_SILENCE_MS = 60_000;
/** A multicast address: it falls under a catch-all range, yet TCP refuses to dial it, so no packet is sent. */
const UNDIALLABLE = "233.252.0.1";

async function openTunnel(policy: Policy, target: string, hint: string) {
  const socket = await dial(policy.gateway, policy.port);
  try {
    socket.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n${hint}\r\n`);
    const status = (await readHead(socket)).split(" ")[1];
    if (status !== "200" && status !== "202") throw new Error(`workerd answered ${status} for ${target}`);
    return { socket, intercepted: status === "200" };
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

/** workerd needs the name to pass a connection on, but an address to match it against an intercepted range. */
async function route(policy: Policy, address: string, port: number, hint: string) {
  const name = policy.nameOf(address);
  if (!name || !policy.internet) return openTunnel(policy, `${address}:${port}`, hint);
  if (hint && policy.interceptsEveryName) {
    const tunnel = await openTunnel(policy, `${UNDIALLABLE}:${port}`, hint).catch(() => undefined);
    if (tunnel?.intercepted) return tunnel;
    tunnel?.socket.destroy();
  }
  return openTunnel(policy, `${name}:${port}`, hint);
}

export async function serveOutbound(
  client: Socket,
  { address, port }: { address: string; port: number },
  policy: Policy,
  authority: Authority,
): Promise<void> {
  client.on("error", () => {});
  if (policy.isOnBridge(address) || address.startsWith("127.")) return void client.resetAndDestroy();
  try {
    const silence = port === 80 || port === 443 ? WEB_SILENCE_MS : SILENCE_MS;
    const greeting = sniff(await peek(client, (bytes) => sniff(bytes) !== undefined, silence));
    const isTls = greeting?.protocol === "tls";
    const host = greeting && greeting.protocol !== "other" && (greeting.host ?? policy.nameOf(address) ?? address);
    const hint = host ? `${isTls ? "X-Tls-Sni" : "X-Hostname"}: ${host}\r\n` : "";
    const { socket, intercepted } = await route(policy, address, port, hint);
    splice(intercepted && isTls && host ? await authority.terminate(client, host) : client, socket);
  } catch (error) {
    console.error(`${address}:${port}: ${(error as Error).message}`);
    client.destroy();
  }
}
