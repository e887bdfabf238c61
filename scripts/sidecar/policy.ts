import { BlockList } from "node:net";

export interface PolicyUpdate {
  port?: number;
  internet?: { enabled?: boolean };
  dns?: { allowHostnames?: string[] };
}

/** 198.18.0.0/15 is set aside for benchmarks, so no real server is in it. */
const PLACEHOLDER_COUNT = 2 ** 17 - 2;

/**
 * What workerd has told the sidecar, and the addresses handed out for names. The sidecar never asks a resolver:
 * a name gets a placeholder, and a connection to the placeholder goes to workerd by name.
 */
export class Policy {
  readonly gateway: string;
  /** Where workerd takes this sandbox's outbound connections, on the gateway. */
  port: number;
  internet = false;
  /** Whether a name that is intercepted has an IPv6 address too. */
  answersIpv6 = false;
  /** Whether some interception goes by address range, which workerd shows only as the pattern "*". */
  interceptsEveryName = false;
  #allowed: RegExp[] = [];
  readonly #bridge = new BlockList();
  readonly #addressByName = new Map<string, string>();
  readonly #nameByAddress = new Map<string, string>();

  constructor(gateway: string, port: number, bridgeCidr: string) {
    this.gateway = gateway;
    this.port = port;
    const [network = "", bits] = bridgeCidr.split("/");
    this.#bridge.addSubnet(network, Number(bits));
  }

  update({ port, internet, dns }: PolicyUpdate): void {
    this.port = port || this.port;
    this.internet = internet?.enabled ?? this.internet;
    if (!dns?.allowHostnames) return;
    this.interceptsEveryName = dns.allowHostnames.includes("*");
    this.#allowed = dns.allowHostnames.map(
      (glob) => new RegExp(`^${glob.replace(/[^\w*-]/g, "\\$&").replaceAll("*", ".*")}$`, "i"),
    );
  }

  /** The address for a lower-case name, or undefined if the sandbox is to be told that there is no such name. */
  resolve(name: string): string | undefined {
    if (name === "localhost" || name.endsWith(".localhost")) return "127.0.0.1";
    // A name that ends in a number is an address in disguise, which workerd would dial as one.
    if (!/^([\w-]+\.)*(?!0x)[a-z_][\w-]*$/.test(name)) return undefined;
    if (!this.internet && !this.#allowed.some((pattern) => pattern.test(name))) return undefined;
    let address = this.#addressByName.get(name);
    if (!address && this.#addressByName.size < PLACEHOLDER_COUNT) {
      const index = this.#addressByName.size + 1;
      address = `198.${18 + (index >> 16)}.${(index >> 8) & 255}.${index & 255}`;
      this.#addressByName.set(name, address);
      this.#nameByAddress.set(address, name);
    }
    return address;
  }

  nameOf(address: string): string | undefined {
    return this.#nameByAddress.get(address);
  }

  /** The bridge holds other sandboxes, and the gateway holds their ways out, which may add their secrets. */
  isOnBridge(address: string): boolean {
    return this.#bridge.check(address);
  }
}
