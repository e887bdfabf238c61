import { aliasOf, mayNeedAlias } from "../../catalog/alias.ts";
import type { Host } from "../../contracts/host.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { randomName, secretsEqual } from "../../protocol/bytes.ts";
import type { controlOperations, Preview } from "../../protocol/control.ts";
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
  facets: Host["facets"];
}

/** Which ports the public may reach, and by what token. */
export class Previews {
  constructor(
    private readonly needs: Needs,
    private readonly write: Writer<"ports">,
    private readonly platform: Pick<SandboxPlatform, "config" | "machine" | "peers" | "bodies">,
  ) {}

  /** Throws whatever `expose` would, before anything is created or started. */
  check({ port, token, hostname }: ExposeInput): void {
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
    this.needs.activity.touch();
    await Promise.all([this.needs.runtime.ready(), this.registerAlias()]);
    return this.grant(input);
  }

  /** Call it before `grant`, so that the URL works from the moment at which it is given. */
  async registerAlias(): Promise<void> {
    const { id } = this.needs.records;
    if (mayNeedAlias(id)) await this.platform.peers.alias(aliasOf(id)).point(id);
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

  hasToken(port: number, token: string): boolean {
    const exposed = this.needs.records.live?.ports[port];
    return exposed !== undefined && secretsEqual(token, exposed.token);
  }

  /** Serves a request by its host. It never creates a sandbox, and never throws. */
  async serve(request: Request): Promise<Response> {
    const url = new URL(request.url);
    const label: Partial<PreviewLabel> = parsePreviewHost(url.hostname) ?? parseOpenHost(url.hostname) ?? {};
    const { port = 0, token } = label;
    const { id } = this.needs.records;
    request.headers.set("host", url.host);
    request.headers.set("x-forwarded-host", url.host);
    request.headers.set("x-forwarded-proto", url.protocol.slice(0, -1));
    request.headers.set("x-sandbox-name", /^[ -~]*$/.test(id) ? id : encodeURIComponent(id.toWellFormed()));
    vouchForNext(port, request);
    try {
      return await (token ? this.#serveLink(port, token, request) : this.#serveOpen(port, request));
    } catch (error) {
      return previewFailure(error, request);
    }
  }

  /** It wakes the sandbox only for a service. */
  async #serveLink(port: number, token: string, request: Request): Promise<Response> {
    if (!this.hasToken(port, token)) throw unknownPreview();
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
    const { id } = this.needs.records;
    const label = { port, id: fitsHost({ port, id, token }) ? id : aliasOf(id), token };
    return { url: previewUrl(label, this.#hostname(hostname)), port, name, hostHeader };
  }

  #hostname(given: string | undefined): string {
    const hostname = given ?? this.platform.config.previewHostname;
    if (hostname) return hostname;
    const message = 'A preview needs a host name. Set the PREVIEW_HOSTNAME variable, or pass "hostname".';
    throw new SandloftError("CUSTOM_DOMAIN_REQUIRED", message);
  }
}
