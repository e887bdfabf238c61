import { randomName, secretsEqual } from "../protocol/bytes.ts";
import type { controlOperations, Preview } from "../protocol/control.ts";
import { SandloftError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { Input } from "../protocol/operation.ts";
import { checkPreviewHost, previewUrl } from "../protocol/preview-host.ts";
import type { Lifecycle } from "./lifecycle.ts";
import type { Parts } from "./parts.ts";
import { fetchPort } from "./ports.ts";
import type { ExposedPort } from "./record.ts";

type ExposeInput = Input<typeof controlOperations.exposePort>;

/** 80 bits. */
const TOKEN_LENGTH = 16;

/** How long a request waits for a service to listen. */
const SERVICE_WAIT_MS = 30_000;

const TRAFFIC_TOKEN = "e2b-traffic-access-token";

/** Which ports the public may reach, and by what token. */
export class Previews {
  constructor(
    private readonly parts: Parts,
    private readonly lifecycle: Lifecycle,
    private readonly defaultHostname: string | undefined,
  ) {}

  /** Throws whatever `expose` would, before anything is created or started. */
  check({ port, token, hostname }: ExposeInput): void {
    const ports = this.parts.records.live?.ports ?? {};
    const planned = token ?? ports[port]?.token ?? "x".repeat(TOKEN_LENGTH);
    checkPreviewHost({ port, id: this.parts.records.id, token: planned }, this.#hostname(hostname));
    const others = Object.entries(ports).filter(([other]) => Number(other) !== port);
    const holder = others.find(([, exposed]) => exposed.token === token)?.[0];
    if (holder) throw new SandloftError("TOKEN_IN_USE", `Token '${token}' is already in use by port ${holder}.`);
    if (others.length >= LIMITS.exposedPorts) {
      throw new SandloftError("LIMIT_EXCEEDED", `At most ${LIMITS.exposedPorts} ports can be exposed. Unexpose some.`);
    }
  }

  async expose(input: ExposeInput): Promise<Preview> {
    await this.parts.activity.during(() => this.lifecycle.ready());
    return this.grant(input);
  }

  /** Whether the port could be exposed with no options. */
  isPossible(port: number): boolean {
    try {
      this.check({ port });
      return true;
    } catch {
      return false;
    }
  }

  grant(input: ExposeInput): Preview {
    const { records } = this.parts;
    this.check(input);
    const { ports, boot } = records.current;
    const before = ports[input.port];
    const exposed = {
      token: input.token ?? before?.token ?? randomName(TOKEN_LENGTH),
      name: input.name ?? before?.name,
      boot,
    };
    records.update({ ports: { ...ports, [input.port]: exposed } });
    return this.#describe(input.port, exposed, input.hostname);
  }

  unexpose(port: number): void {
    const { [port]: revoked, ...ports } = this.parts.records.live?.ports ?? {};
    if (revoked) this.parts.records.update({ ports });
  }

  list(hostname: string | undefined): Preview[] {
    const ports = Object.entries(this.parts.records.live?.ports ?? {});
    return ports.flatMap(([port, exposed]) =>
      this.isLive(Number(port)) ? [this.#describe(Number(port), exposed, hostname)] : [],
    );
  }

  urlOf(port: number, hostname = this.defaultHostname): string | undefined {
    const exposed = this.parts.records.live?.ports[port];
    return exposed && hostname ? this.#describe(port, exposed, hostname).url : undefined;
  }

  /** A plain URL is good only for the container that it was made for: after a restart, anything may have the port. */
  isLive(port: number): boolean {
    const record = this.parts.records.live;
    if (record?.ports[port] && this.#isService(port)) return true;
    return record?.state === "running" && this.parts.machine.running && record.ports[port]?.boot === record.boot;
  }

  hasToken(port: number, token: string): boolean {
    const exposed = this.parts.records.live?.ports[port];
    return exposed !== undefined && secretsEqual(token, exposed.token);
  }

  /** Never creates a sandbox, and wakes one only for a service. */
  async serve(port: number, token: string, request: Request): Promise<Response> {
    if (!this.hasToken(port, token))
      throw new SandloftError("INVALID_TOKEN", "This preview URL is unknown, or was revoked.");
    if (this.#isService(port)) {
      if (!this.lifecycle.isReady) await this.parts.activity.during(() => this.lifecycle.ready());
      return fetchPort(this.parts, port, request, SERVICE_WAIT_MS);
    }
    if (!this.isLive(port)) {
      const message = "The sandbox has slept or restarted since this preview URL was made. Expose the port again.";
      throw new SandloftError("STALE_PREVIEW_URL", message);
    }
    return fetchPort(this.parts, port, request);
  }

  /** A host with no token, which only a sandbox made through E2B's API has. */
  async serveE2b(port: number, request: Request): Promise<Response> {
    const { records, tokens, activity } = this.parts;
    const facts = records.live?.e2b;
    if (!facts) throw new SandloftError("INVALID_TOKEN", "There is no such sandbox.");
    if (
      !facts.allowPublicTraffic &&
      !secretsEqual(request.headers.get(TRAFFIC_TOKEN) ?? "", tokens.forE2b.trafficToken)
    ) {
      throw new SandloftError("FORBIDDEN", `This sandbox needs its traffic access token, in ${TRAFFIC_TOKEN}.`);
    }
    if (!this.lifecycle.isReady) await activity.during(() => this.lifecycle.ready());
    const { host, pathname, search } = new URL(request.url);
    const masked = facts.maskRequestHost?.replaceAll(/\$\{PORT\}/g, String(port)) ?? host;
    const inner = new Request(`http://${masked}${pathname}${search}`, request);
    inner.headers.delete(TRAFFIC_TOKEN);
    return fetchPort(this.parts, port, inner, this.#isService(port) ? SERVICE_WAIT_MS : 0);
  }

  #isService(port: number): boolean {
    return this.parts.records.services.values().some((service) => service.port === port);
  }

  #describe(port: number, { token, name }: ExposedPort, hostname: string | undefined): Preview {
    return { url: previewUrl({ port, id: this.parts.records.id, token }, this.#hostname(hostname)), port, name };
  }

  #hostname(given: string | undefined): string {
    const hostname = given ?? this.defaultHostname;
    if (hostname) return hostname;
    const message = 'A preview needs a host name. Set the PREVIEW_HOSTNAME variable, or pass "hostname".';
    throw new SandloftError("CUSTOM_DOMAIN_REQUIRED", message);
  }
}
