import { aliasOf, mayNeedAlias, openAliasOf } from "../../catalog/alias.ts";
import type { Host } from "../../contracts/host.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { randomName, secretsEqual } from "../../protocol/bytes.ts";
import type { controlOperations, Preview } from "../../protocol/control.ts";
import { toMs } from "../../protocol/duration.ts";
import { failedWith, messageOf, SandloftError } from "../../protocol/errors.ts";
import { LIMITS } from "../../protocol/limits.ts";
import type { Input } from "../../protocol/operation.ts";
import type { PreviewLabel } from "../../protocol/preview-host.ts";
import {
  checkPreviewHost,
  fitsHost,
  parseOpenHost,
  parsePreviewHost,
  previewUrl,
} from "../../protocol/preview-host.ts";
import type { ServiceSpec } from "../../protocol/services.ts";
import { iso } from "../../protocol/time.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Activity } from "../state/activity.ts";
import type { Collection } from "../state/collection.ts";
import type { ExposedPort } from "../state/record.ts";
import { shownState } from "../state/record.ts";
import type { RecordView, Writer } from "../state/records.ts";
import type { Tokens } from "../state/tokens.ts";
import { asLocal, vouchForNext } from "./as-local.ts";
import type { Ports } from "./ports.ts";
import { previewFailure, unknownPreview } from "./preview-page.ts";
import type { PrivatePorts } from "./private-ports.ts";
import { LINK_PARAMETER } from "./private-ports.ts";

type ExposeInput = Input<typeof controlOperations.exposePort>;

/** 80 bits. */
const TOKEN_LENGTH = 16;

/** How long a request waits for a service to listen. */
const SERVICE_WAIT_MS = 30_000;

interface Needs {
  records: RecordView;
  services: Collection<ServiceSpec>;
  activity: Activity;
  tokens: Tokens;
  runtime: Runtime;
  ports: Ports;
  privatePorts: PrivatePorts;
  facets: Host["facets"];
}

/** Which ports the public may reach, and by what token. */
export class Previews {
  constructor(
    private readonly needs: Needs,
    private readonly write: Writer<"ports">,
    private readonly platform: Pick<SandboxPlatform, "tenant" | "clock" | "config" | "machine" | "peers" | "bodies">,
  ) {}

  /** Throws whatever `expose` would, before anything is created or started. */
  check({ port, token, hostname, access }: ExposeInput): void {
    if (access === "private") this.needs.privatePorts.checkRoom(port);
    const ports = this.needs.records.live?.ports ?? {};
    checkPreviewHost(this.#hostname(hostname));
    const others = Object.entries(ports).filter(([other]) => Number(other) !== port);
    const holder = others.find(([, exposed]) => exposed.token === token)?.[0];
    if (holder) throw new SandloftError("TOKEN_IN_USE", `Token '${token}' is already in use by port ${holder}.`);
    if (others.length >= LIMITS.exposedPorts) {
      throw new SandloftError("LIMIT_EXCEEDED", `At most ${LIMITS.exposedPorts} ports can be exposed. Unexpose some.`);
    }
  }

  async expose(input: ExposeInput): Promise<Preview> {
    this.check(input);
    // Before the wake, which a face's own host would let a visitor in after.
    if (input.access === "private") this.needs.privatePorts.set(input.port, input.access);
    this.needs.activity.touch();
    await Promise.all([this.needs.runtime.ready(), this.registerAlias()]);
    return this.grant(input);
  }

  /** Call it before `grant`, so that the URL works from the moment at which it is given. */
  async registerAlias(): Promise<void> {
    const { objectName } = this.needs.records;
    if (mayNeedAlias(objectName)) await this.platform.peers.alias(aliasOf(objectName)).point(objectName);
  }

  /** For a sandbox that a face makes, whose hosts have its ID and say nothing of its tenant. */
  async registerOpenAlias(): Promise<void> {
    const { id, objectName } = this.needs.records;
    if (this.platform.tenant !== undefined) await this.platform.peers.alias(openAliasOf(id)).point(objectName);
  }

  /** `latest` is when the caller's own key or token expires, which neither the link nor its session outlasts. */
  link(
    { port, expiresIn = "1h", sessionFor, path = "/", hostname }: Input<typeof controlOperations.createLink>,
    latest = Number.POSITIVE_INFINITY,
  ): { url: string; expiresAt: string } {
    const exposed = this.needs.records.current.ports[port];
    if (!exposed)
      throw new SandloftError(
        "PORT_NOT_PRIVATE",
        `Port ${port} is not exposed. Expose it with access "private" first.`,
      );
    const expires = Math.min(this.platform.clock.now() + toMs(expiresIn), latest);
    const sessionMs = sessionFor === undefined ? 0 : toMs(sessionFor);
    const url = new URL(new URL(this.#describe(port, exposed, hostname).url).origin + path);
    url.search += `${url.search ? "&" : ""}${LINK_PARAMETER}=${this.needs.privatePorts.mint(port, expires, sessionMs, latest)}`;
    return { url: url.href, expiresAt: iso(expires) };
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
    const { records } = this.needs;
    this.check(input);
    const { ports, starts } = records.current;
    const before = ports[input.port];
    this.needs.privatePorts.set(input.port, input.access);
    // A service's definition is what a fork, a template and an export take with them.
    for (const spec of this.needs.services.values()) {
      if (input.access && spec.port === input.port)
        this.needs.services.set(spec.name, { ...spec, access: input.access });
    }
    const exposed = {
      token: input.token ?? before?.token ?? randomName(TOKEN_LENGTH),
      name: input.name ?? before?.name,
      hostHeader: input.hostHeader ?? before?.hostHeader,
      boot: starts.count,
    };
    this.write({ ...ports, [input.port]: exposed });
    return this.#describe(input.port, exposed, input.hostname);
  }

  unexpose(port: number): void {
    const { [port]: revoked, ...ports } = this.needs.records.live?.ports ?? {};
    if (revoked) this.write(ports);
    if (revoked && this.needs.privatePorts.has(port)) this.needs.privatePorts.revoke(port);
  }

  list(hostname: string | undefined, all = false): Preview[] {
    return Object.entries(this.needs.records.live?.ports ?? {}).flatMap(([port, exposed]) => {
      const closed = !this.isLive(Number(port)) || undefined;
      return closed && !all ? [] : [{ ...this.#describe(Number(port), exposed, hostname), closed }];
    });
  }

  urlOf(port: number, hostname = this.platform.config.previewHostname): string | undefined {
    const exposed = this.needs.records.live?.ports[port];
    return exposed && hostname ? this.#describe(port, exposed, hostname).url : undefined;
  }

  /** A plain URL is good only for the container that it was made for: after a restart, anything may have the port. */
  isLive(port: number): boolean {
    const record = this.needs.records.live;
    if (record?.ports[port] && this.#isService(port)) return true;
    if (!record || shownState(record.run) !== "running" || !this.platform.machine.running) return false;
    return record.ports[port]?.boot === record.starts.count;
  }

  accessOf(port: number): Preview["access"] {
    return this.needs.privatePorts.has(port) ? "private" : "link";
  }

  hasToken(port: number, token: string): boolean {
    const exposed = this.needs.records.live?.ports[port];
    return exposed !== undefined && secretsEqual(token, exposed.token);
  }

  /** Serves a request by its host. It never creates a sandbox, and never throws. */
  async serve(request: Request): Promise<Response> {
    const url = new URL(request.url);
    const label: Partial<PreviewLabel> = parsePreviewHost(url.hostname) ?? parseOpenHost(url.hostname) ?? {};
    const { port = 0, token } = label;
    const { records, privatePorts } = this.needs;
    const { id } = records;
    try {
      if (token ? !this.hasToken(port, token) : !records.live?.face) throw unknownPreview();
      const exchanged = privatePorts.admit(port, request);
      if (exchanged) return exchanged;
      request.headers.set("host", url.host);
      request.headers.set("x-forwarded-host", url.host);
      request.headers.set("x-forwarded-proto", url.protocol.slice(0, -1));
      request.headers.set("x-sandbox-name", /^[ -~]*$/.test(id) ? id : encodeURIComponent(id.toWellFormed()));
      vouchForNext(port, request);
      return await (token ? this.#serveLink(port, request) : this.#serveOpen(port, request));
    } catch (error) {
      return previewFailure(error, request);
    }
  }

  /** It wakes the sandbox only for a service. */
  async #serveLink(port: number, request: Request): Promise<Response> {
    if (!this.isLive(port)) {
      const message = `Port ${port} was closed when the sandbox slept or restarted. It stays closed until it is exposed again.`;
      throw new SandloftError("STALE_PREVIEW_URL", message);
    }
    const send = (sent: Request): Promise<Response> =>
      this.#isService(port) ? this.#wakeAndFetch(port, sent) : this.needs.ports.fetch(port, sent);
    return this.needs.records.current.ports[port]?.hostHeader === "localhost"
      ? asLocal(port, request, send, this.platform.bodies)
      : send(request);
  }

  /** A host with no token. Only the face that made the sandbox can open its ports so. */
  #serveOpen(port: number, request: Request): Promise<Response> {
    const { records, tokens, facets } = this.needs;
    const face = records.live?.face;
    const facet = face && facets[face.name];
    if (!facet) throw unknownPreview();
    return this.#wakeAndFetch(port, facet.admit(face.facts, tokens.lasting, port, request));
  }

  async #wakeAndFetch(port: number, request: Request): Promise<Response> {
    const { runtime, ports } = this.needs;
    await runtime.ready({ signal: request.signal }).catch((error) => {
      // Whatever kept it from starting, even a wrong setting, is not about the visitor's request.
      throw failedWith(error, "SANDBOX_ASLEEP") ? error : new SandloftError("APP_PAUSED", messageOf(error));
    });
    return ports.fetch(port, request, this.#isService(port) ? SERVICE_WAIT_MS : 0);
  }

  #isService(port: number): boolean {
    return this.needs.services.values().some((service) => service.port === port && !service.stopped);
  }

  #describe(port: number, { token, name, hostHeader }: ExposedPort, hostname: string | undefined): Preview {
    const { objectName: id } = this.needs.records;
    const label = { port, id: fitsHost({ port, id, token }) ? id : aliasOf(id), token };
    return { url: previewUrl(label, this.#hostname(hostname)), port, name, hostHeader, access: this.accessOf(port) };
  }

  #hostname(given: string | undefined): string {
    const hostname = given ?? this.platform.config.previewHostname;
    if (hostname) return hostname;
    const message = 'A preview needs a host name. Set the PREVIEW_HOSTNAME variable, or pass "hostname".';
    throw new SandloftError("CUSTOM_DOMAIN_REQUIRED", message);
  }
}
