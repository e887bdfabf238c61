import { type EgressProps, routeToHandler } from "../egress/proxy.ts";
import { placeholderOf, sealSecrets, secretsOf } from "../egress/secrets.ts";
import { encodeText } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import { SandloftError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { EgressEntry, Network } from "../protocol/network.ts";
import type { SettingsPatch } from "../protocol/settings.ts";
import type { OpenRequest } from "../protocol/sync.ts";
import type { Host } from "./host.ts";
import type { Machine } from "./machine.ts";
import type { Records } from "./record.ts";

type ProxyFactory = (options: { props: EgressProps }) => Fetcher;

/** The object's part in outbound traffic: it points the container at the proxy, and keeps the log. */
export class Egress {
  #lastSeq: number | undefined;
  #looked = false;

  constructor(
    private readonly ctx: DurableObjectState,
    private readonly env: unknown,
    private readonly parts: { records: Records; machine: Machine; host: Host },
  ) {}

  /** The container has to start with the internet off. */
  get sealed(): boolean {
    return this.parts.records.settings.network !== "open";
  }

  /** Refuses a policy that this Worker could not enforce, and gives the settings as they are stored. */
  prepare(changes: SettingsPatch, before: Network): SettingsPatch {
    if (typeof changes.network !== "object") return changes;
    this.requireProxy();
    return { ...changes, network: sealSecrets(changes.network, before, this.env) };
  }

  requireProxy(): ProxyFactory {
    const proxy: ProxyFactory | undefined = Object(this.ctx.exports).ContainerProxy;
    if (proxy) return proxy;
    const remedy =
      'Add `export { ContainerProxy } from "sandloft"` to the Worker, with a compatibility_date of 2025-11-17 or later.';
    throw new SandloftError("NOT_SUPPORTED", `Network rules need an entrypoint to enforce them. ${remedy}`);
  }

  /** Applies the present rules to a running container, and gives what its agent needs to know of them. */
  async enforce(): Promise<OpenRequest["egress"]> {
    const { records, machine } = this.parts;
    const { network } = records.settings;
    const props = this.#props;
    const enforced = this.#digest;
    // An interception cannot be taken off, so one that has no rules left passes everything.
    const proxied =
      props ??
      (records.current.enforced?.startsWith("proxied") &&
        !this.sealed && {
          objectId: this.ctx.id.toString(),
          policy: records.current.internet ? undefined : { allow: [] },
        });
    if (proxied) await machine.intercept(this.requireProxy()({ props: proxied }));
    records.update({ enforced });
    const placeholders = Object.entries(secretsOf(network)).flatMap(([name, { always }]) =>
      always ? [] : [[name, placeholderOf(name)]],
    );
    return proxied ? { placeholders: Object.fromEntries(placeholders) } : undefined;
  }

  /** A container outlives a deploy, which may have changed its class's rules. Looks once for each instance. */
  noticeDeploy(): void {
    const { records } = this.parts;
    if (this.#looked || records.live?.state !== "running") return;
    this.#looked = true;
    if (records.live.enforced !== this.#digest) records.update({ reconfigure: true });
  }

  get #digest(): string {
    const props = this.#props;
    return `${props ? "proxied" : "direct"} ${hashOf(encodeText(JSON.stringify([this.sealed, props])))}`;
  }

  get #props(): EgressProps | undefined {
    const { records, host } = this.parts;
    const { network } = records.settings;
    const { internet = true } = records.current;
    const policy = network === "open" ? undefined : network === "none" ? { allow: [] } : network;
    const own = host.routing();
    // With the internet off, "none" holds without a proxy, which only adds a clearer refusal.
    const explained = network === "none" && Object(this.ctx.exports).ContainerProxy;
    if (typeof network !== "object" && !own && !explained) return undefined;
    const routing = own && { ...own, enableInternet: internet || policy?.allow !== undefined };
    const unlisted = routing || internet ? undefined : [];
    return {
      objectId: this.ctx.id.toString(),
      policy: policy && { ...policy, allow: policy.allow ?? unlisted },
      routing,
    };
  }

  /** For a class whose handlers the proxy cannot find by itself. */
  async handle(inner: Request): Promise<Response> {
    const routing = this.#props?.routing;
    if (!routing) return new Response("The sandbox's class has no outbound handlers now.", { status: 502 });
    const request = new Request(decodeURIComponent(new URL(inner.url).pathname.slice(1)), inner);
    return routeToHandler(new Request(request, { redirect: "manual" }), this.env, this.ctx.id.toString(), routing);
  }

  /** Adds an entry, or completes entry `seq`. The table is a ring, so that an entry costs one row and no delete. */
  record(entry: EgressEntry, seq?: number): number {
    if (!this.parts.records.live) return 0;
    const { sql } = this.ctx.storage;
    if (seq !== undefined) {
      sql.exec(
        "UPDATE sandloft_egress SET entry = ? WHERE slot = ? AND seq = ?",
        JSON.stringify(entry),
        seq % LIMITS.egressEntries,
        seq,
      );
      return seq;
    }
    this.#lastSeq ??= sql.exec<{ seq: number | null }>("SELECT max(seq) AS seq FROM sandloft_egress").one().seq ?? 0;
    const next = ++this.#lastSeq;
    sql.exec(
      "INSERT OR REPLACE INTO sandloft_egress VALUES (?, ?, ?)",
      next % LIMITS.egressEntries,
      next,
      JSON.stringify(entry),
    );
    return next;
  }

  list(): EgressEntry[] {
    if (!this.parts.records.live) return [];
    const rows = this.ctx.storage.sql.exec<{ entry: string }>("SELECT entry FROM sandloft_egress ORDER BY seq");
    return Array.from(rows, ({ entry }) => JSON.parse(entry));
  }
}
