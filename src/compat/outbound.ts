import { Container, type OutboundHandler } from "@cloudflare/containers";
import type { HandlerChoice, Routing } from "../egress/proxy.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { EgressEntry } from "../protocol/network.ts";
import { core } from "../sandbox/object.ts";
import { type HostRecord, inside, routing } from "./container.ts";
import { InterpreterBase } from "./interpreter.ts";
import { invalid, translating } from "./translate.ts";

// biome-ignore lint/suspicious/noExplicitAny: a handler may declare any Env and any params.
type Handler = OutboundHandler<any, any>;
type Overrides = NonNullable<HostRecord["outbound"]>;

const STATICS = ["outbound", "outboundByHost", "outboundHandlers"] as const;

function checkedHosts(hosts: string[]): string[] {
  if (!Array.isArray(hosts) || !hosts.every((host) => /^[\w.*-]+$|^\[[\da-f:.]+\]$/i.test(host))) {
    throw invalid(
      'A host list holds names such as "example.com" or "*.example.com". A URL, port or range would match nothing.',
    );
  }
  return hosts.map((host) => host.toLowerCase().replace(/\.+$/, ""));
}

/** The classes that have had handlers registered late, and so only in isolates where an object of theirs has run. */
const late = new WeakSet<object>();

/** A static field, unlike an assignment, passes the accessor by. So do the handlers of a parent class. */
function registerMissed(Class: typeof OutboundBase): boolean {
  for (const name of STATICS) {
    let owner = Class;
    while (owner !== OutboundBase && !owner[name]) owner = Object.getPrototypeOf(owner);
    const [wanted, known] = [owner[name], Reflect.get(Container, name, Class)];
    const covered = (table: object): boolean => Object.keys(table).every((key) => key in Object(known));
    if (!wanted || (typeof wanted === "function" ? wanted === known : covered(wanted))) continue;
    Reflect.set(Container, name, wanted, Class);
    late.add(Class);
  }
  return late.has(Class);
}

/** The outbound handlers and host lists of 0.x. Their routing is that of `@cloudflare/containers`. */
export class OutboundBase<Env = unknown> extends InterpreterBase<Env> {
  // The package finds handlers by class name, in registries that only Container's own accessors reach.
  declare static outbound: Handler | undefined;
  declare static outboundByHost: Record<string, Handler> | undefined;
  declare static outboundHandlers: Record<string, Handler> | undefined;
  static {
    for (const name of STATICS) {
      Object.defineProperty(OutboundBase, name, Object.getOwnPropertyDescriptor(Container, name) as PropertyDescriptor);
    }
  }

  allowedHosts?: string[];
  deniedHosts?: string[];
  /** Has no effect: HTTPS is always covered. */
  interceptHttps = true;

  async getEgressLog(): Promise<EgressEntry[]> {
    return this[core].parts.egress.list();
  }

  async setOutboundHandler(name: string, params?: unknown): Promise<void> {
    await this.#override({ outboundHandlerOverride: this.#choice({ method: name, params }) });
  }

  setOutboundByHost(host: string, name: string, params?: unknown): Promise<void> {
    return this.setOutboundByHosts({ ...this.#overrides.outboundByHostOverrides, [host]: { method: name, params } });
  }

  async setOutboundByHosts(handlers: Record<string, string | HandlerChoice>): Promise<void> {
    const choices = Object.entries(handlers).map(([host, each]) => [checkedHosts([host])[0], this.#choice(each)]);
    await this.#override({ outboundByHostOverrides: Object.fromEntries(choices) });
  }

  removeOutboundByHost(host: string): Promise<void> {
    const { [host.toLowerCase()]: _, ...rest } = this.#overrides.outboundByHostOverrides ?? {};
    return this.setOutboundByHosts(rest);
  }

  async setAllowedHosts(hosts: string[]): Promise<void> {
    await this.#override({ allowedHosts: checkedHosts(hosts) });
  }

  async setDeniedHosts(hosts: string[]): Promise<void> {
    await this.#override({ deniedHosts: checkedHosts(hosts) });
  }

  allowHost(host: string): Promise<void> {
    return this.setAllowedHosts([...this.#without("allowedHosts", host), host]);
  }

  denyHost(host: string): Promise<void> {
    return this.setDeniedHosts([...this.#without("deniedHosts", host), host]);
  }

  removeAllowedHost(host: string): Promise<void> {
    return this.setAllowedHosts(this.#without("allowedHosts", host));
  }

  removeDeniedHost(host: string): Promise<void> {
    return this.setDeniedHosts(this.#without("deniedHosts", host));
  }

  override [routing](): Routing | undefined {
    const Class = this.constructor as typeof OutboundBase;
    const inObject = registerMissed(Class);
    const lists = {
      allowedHosts: this.allowedHosts && checkedHosts(this.allowedHosts),
      deniedHosts: this.deniedHosts && checkedHosts(this.deniedHosts),
    };
    const all = { ...lists, ...this.#overrides };
    if (!STATICS.some((name) => Class[name]) && !Object.values(all).some(Boolean)) return undefined;
    return { ...all, className: Class.name, enableInternet: this.enableInternet, inObject };
  }

  get #overrides(): Overrides {
    return (this[core].parts.records.live?.host as HostRecord | undefined)?.outbound ?? {};
  }

  #without(list: "allowedHosts" | "deniedHosts", host: string): string[] {
    return (this[routing]()?.[list] ?? []).filter((each) => each !== host.toLowerCase());
  }

  #choice(given: string | HandlerChoice): HandlerChoice {
    const choice = typeof given === "string" ? { method: given } : given;
    this[routing]();
    const { name, outboundHandlers = {} } = this.constructor as typeof OutboundBase;
    if (Object.hasOwn(outboundHandlers, choice.method)) return choice;
    throw invalid(`Outbound handler method '${choice.method}' not found in ${name}.outboundHandlers.`);
  }

  async #override(changes: Overrides): Promise<void> {
    const { parts, lifecycle } = this[core];
    await translating(() => parts.egress.requireProxy());
    await this[inside].ensure();
    const outbound = { ...this.#overrides, ...changes };
    if (JSON.stringify(outbound).length > LIMITS.envBytes)
      throw invalid(`The outbound rules may total ${LIMITS.envBytes} bytes.`);
    parts.records.update({ host: { ...Object(parts.records.current.host), outbound } });
    if (parts.records.current.state !== "asleep") parts.records.update({ reconfigure: true });
    await translating(() => lifecycle.applySettings());
  }
}
