// The bridge of a private engine, and the sealed network namespace that tests run in.
import { BlockList } from "node:net";
import { SetupError } from "../common.mjs";
import { attempt, type Command, capture } from "../process.ts";

/** An address of the sealed namespace's own, from a range kept for documentation. Tests serve mocks on it. */
export const SEALED_HOST_ADDRESS = "203.0.113.1";

/** `ip netns exec` would also remount /sys, which hides the cgroups from the engine. */
export function inNamespace(namespace: string | undefined, command: Command): Command {
  return namespace ? ["nsenter", `--net=/run/netns/${namespace}`, ...command] : command;
}

export async function createNamespace(name: string): Promise<void> {
  await capture(["ip", "netns", "add", name]);
  await capture(["ip", "-n", name, "link", "set", "lo", "up"]);
  await capture(["ip", "-n", name, "address", "add", `${SEALED_HOST_ADDRESS}/32`, "dev", "lo"]);
  // Each container's link would get an IPv6 address, and Chromium drops its requests whenever an address comes or goes.
  await attempt(inNamespace(name, ["sh", "-c", "echo 1 > /proc/sys/net/ipv6/conf/default/addr_gen_mode"]));
}

/** Picks a gateway whose /22 no route covers. Engines begin at different places, so two starting at once differ. */
export function freeGateway(routes: string[], seed: number): string {
  const candidates = Array.from({ length: 64 }, (_, index) => ((seed + index) % 64) * 4);
  const taken = new BlockList();
  const starts = routes.filter((route) => route !== "default").map((route) => route.split("/"));
  for (const [address = "", bits = "32"] of starts) {
    // A VPN's half-of-everything routes are default routes in all but name.
    if (Number(bits) >= 8) taken.addSubnet(address, Math.min(Number(bits), 22));
  }
  const gateway = ["172.30", "10.213"]
    .flatMap((range) => candidates.map((third) => `${range}.${third}.1`))
    .find((address) => !taken.check(address));
  if (!gateway) throw new SetupError("The private engine needs a free /22 in 172.30.0.0/16 or 10.213.0.0/16.");
  return gateway;
}

/** A bridge of our own leaves docker0 alone, and has the gateway that workerd needs from the very first start. */
export async function createBridge(name: string, seed: number, namespace?: string): Promise<string> {
  const ip = (...args: string[]) => capture(inNamespace(namespace, ["ip", ...args]));
  const routes: { dst: string }[] = JSON.parse((await ip("-json", "-4", "route", "show", "table", "all")) || "[]");
  const gateway = freeGateway(
    routes.map((route) => route.dst),
    seed,
  );
  // Without a fixed address a bridge borrows its lowest port's, and containers stall on stale ARP entries.
  await ip("link", "add", name, "address", "02:53:4c:00:00:01", "type", "bridge");
  await ip("address", "add", `${gateway}/22`, "dev", name);
  await ip("link", "set", name, "up");
  return gateway;
}

/** Removes the bridge and the namespace of this name, whichever exist. */
export async function removeNetwork(name: string): Promise<void> {
  await attempt(["ip", "link", "delete", name]);
  await attempt(["ip", "netns", "delete", name]);
}
