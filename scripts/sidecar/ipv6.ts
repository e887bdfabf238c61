// On Cloudflare, a name under interception also has an IPv6 address, the same for all. The deployed profile asks for that.
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { feed } from "./firewall.ts";
import { SOCKET_OPTIONS } from "./sockets.ts";

export const INTERCEPTED = { address: "fd00::119:1", bytes: [0xfd, ...Array(11).fill(0), 0x01, 0x19, 0, 1] };

/** Takes connections to that address on the web's ports. One to any other port hangs, as it does there. */
export async function serveIpv6(serve: (socket: Socket, port: number) => void): Promise<void> {
  await feed(
    "ip",
    ["-6", "-batch", "-"],
    "address add fd00::119:2/112 dev lo nodad\nroute replace fd00::119:1 dev lo\n",
  );
  const redirects = [];
  for (const port of [80, 443]) {
    const server = createServer(SOCKET_OPTIONS, (socket) => serve(socket, port)).listen(0, "::1");
    await once(server, "listening");
    const to = (server.address() as AddressInfo).port;
    redirects.push(`-A OUTPUT -p tcp -d ${INTERCEPTED.address} --dport ${port} -j REDIRECT --to-ports ${to}`);
  }
  await feed("ip6tables-legacy-restore", [], ["*nat", ...redirects, "COMMIT", ""].join("\n"));
}
