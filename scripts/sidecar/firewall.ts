import { spawn } from "node:child_process";
import { once } from "node:events";

interface Endpoints {
  gateway: string;
  workerdPort: number;
  ingressPort: number;
  localPort: number;
}

export async function feed(program: string, args: string[], input: string): Promise<void> {
  const child = spawn(program, args, { stdio: ["pipe", "inherit", "inherit"] });
  child.stdin.end(input);
  const [code] = await once(child, "exit");
  if (code !== 0) throw new Error(`${program} exited with ${code}`);
}

/** TPROXY sees only arriving packets, so outgoing ones are marked and looped back. */
export function routeMarkedPacketsLocally(): Promise<void> {
  return feed("ip", ["-batch", "-"], "rule add fwmark 1 lookup 100\nroute add local default dev lo table 100\n");
}

/**
 * Catches all outbound TCP and DNS on `localPort`. The only connection that leaves is the one to this sandbox's own
 * port in workerd, and only the gateway gets in, so neighbours are out of reach both ways.
 */
export function applyFirewall({ gateway, workerdPort, ingressPort, localPort }: Endpoints): Promise<void> {
  // By port, not by connection tracking, which misreads the call that is already open when these rules arrive.
  const replies = `-p tcp -d ${gateway} --sport ${ingressPort}`;
  const toWorkerd = `-p tcp -d ${gateway} --dport ${workerdPort}`;
  const rules = `*mangle
-A OUTPUT -m addrtype --dst-type LOCAL -j RETURN
-A OUTPUT ${replies} -j RETURN
-A OUTPUT ${toWorkerd} -j RETURN
-A OUTPUT -p tcp -j MARK --set-mark 1
-A PREROUTING -i lo -p tcp -m mark --mark 1 -j TPROXY --on-ip 127.0.0.1 --on-port ${localPort}
COMMIT
*nat
-A OUTPUT -p udp --dport 53 -m addrtype ! --dst-type LOCAL -j REDIRECT --to-ports ${localPort}
COMMIT
*filter
-A INPUT ! -i lo ! -s ${gateway} -j DROP
-A OUTPUT -m addrtype --dst-type LOCAL -j ACCEPT
-A OUTPUT ${replies} -j ACCEPT
-A OUTPUT -m mark --mark 1 -j ACCEPT
-A OUTPUT ${toWorkerd} -j ACCEPT
-A OUTPUT -j REJECT
COMMIT
`;
  return feed("iptables-legacy-restore", [], rules);
}
