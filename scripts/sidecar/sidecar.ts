// A stand-in for wrangler's network sidecar. A sandbox shares its network, and all traffic in and out passes here.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { Authority } from "./authority.ts";
import { serveDnsStream, serveDnsUdp } from "./dns.ts";
import { serveOutbound } from "./egress.ts";
import { applyFirewall, routeMarkedPacketsLocally } from "./firewall.ts";
import { serveIngress } from "./ingress.ts";
import { INTERCEPTED, serveIpv6 } from "./ipv6.ts";
import { Policy } from "./policy.ts";
import { SOCKET_OPTIONS } from "./sockets.ts";

/** As listen.pl opens them. */
const INGRESS_FD = 3;
const EGRESS_FD = 4;

export async function runSidecar(args: string[]): Promise<void> {
  const option = (name: string) => args[args.indexOf(name) + 1] ?? "";
  const gateway = /^(\S+)\s+host\.docker\.internal$/m.exec(readFileSync("/etc/hosts", "utf8"))?.[1];
  if (!gateway) throw new Error("/etc/hosts does not name host.docker.internal");
  const policy = new Policy(gateway, Number(option("--http-egress-port")), option("--docker-gateway-cidr"));
  const ingressPort = Number(option("--http-ingress-address").split(":")[1]);
  const routed = routeMarkedPacketsLocally();
  const authority = new Authority();

  // One bad connection must not take the sandbox's whole network down.
  process.on("uncaughtException", (error) => console.error(error));
  // PID 1 has no default action for a signal.
  process.on("SIGTERM", () => process.exit());

  const egress = createServer(SOCKET_OPTIONS, (socket) => {
    // The socket is transparent, so its local end is the address that the sandbox dialled.
    const destination = { address: socket.localAddress ?? "", port: socket.localPort ?? 0 };
    if (destination.port === 53) serveDnsStream(socket, policy);
    else void serveOutbound(socket, destination, policy, authority);
  }).listen({ fd: EGRESS_FD });
  const egressPort = (egress.address() as AddressInfo).port;
  const dns = serveDnsUdp(createSocket("udp4"), policy).bind(egressPort, "127.0.0.1");
  await once(dns, "listening");

  // workerd starts the sandbox only after its first call is answered, and that call sets the rules.
  let rules: { workerdPort: number; applied: Promise<unknown> } | undefined;
  const enforce = () => {
    if (rules?.workerdPort !== policy.port) {
      const applied = Promise.all([
        routed,
        applyFirewall({ gateway, workerdPort: policy.port, ingressPort, localPort: egressPort }),
      ]);
      applied.catch((error) => {
        console.error(error);
        process.exit(1);
      });
      rules = { workerdPort: policy.port, applied };
    }
    return rules.applied;
  };

  let ipv6: Promise<void> | undefined;
  const startIpv6 = async () => {
    await serveIpv6(
      (socket, port) => void serveOutbound(socket, { address: `[${INTERCEPTED.address}]`, port }, policy, authority),
    );
    policy.answersIpv6 = true;
  };

  createServer(SOCKET_OPTIONS, (socket) => {
    // The sandbox shares this network, and must not configure its own way out.
    if (socket.remoteAddress !== gateway) return void socket.destroy();
    void serveIngress(socket, {
      certificate: authority.certificate,
      configure: async (update) => {
        policy.update(update);
        if (process.env.ANSWER_IPV6 && !policy.internet && update.dns?.allowHostnames?.length)
          ipv6 ??= startIpv6().catch(console.error);
        await Promise.all([enforce(), ipv6]);
      },
    });
  }).listen({ fd: INGRESS_FD });
}
