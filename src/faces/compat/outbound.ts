// The outbound handlers and host lists of 0.x. Their routing is that of `@cloudflare/containers`.

import { Container, type OutboundHandler } from "@cloudflare/containers";
import type { HandlerChoice, Routing } from "../../contracts/machine.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { invalid } from "./translate.ts";

// biome-ignore lint/suspicious/noExplicitAny: a handler may declare any Env and any params.
export type AnyHandler = OutboundHandler<any, any>;

/** The host lists and handlers that were set at run time. */
export type Overrides = Pick<
  Routing,
  "allowedHosts" | "deniedHosts" | "outboundHandlerOverride" | "outboundByHostOverrides"
>;
type HostList = "allowedHosts" | "deniedHosts";

/** A class, as far as its handlers go. */
interface Handlers {
  name: string;
  outbound?: AnyHandler;
  outboundByHost?: Record<string, AnyHandler>;
  outboundHandlers?: Record<string, AnyHandler>;
}

const STATICS = ["outbound", "outboundByHost", "outboundHandlers"] as const;

/** The package finds handlers by class name, in registries that only Container's own accessors reach. */
export function shareHandlerAccessors(Class: Handlers): void {
  for (const name of STATICS) {
    Object.defineProperty(Class, name, Object.getOwnPropertyDescriptor(Container, name) as PropertyDescriptor);
  }
}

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
function registerMissed(Class: Handlers): boolean {
  for (const name of STATICS) {
    let owner = Class;
    while (name in Object.getPrototypeOf(owner) && !owner[name]) owner = Object.getPrototypeOf(owner);
    const [wanted, known] = [owner[name], Reflect.get(Container, name, Class)];
    const covered = (table: object): boolean => Object.keys(table).every((key) => Object.hasOwn(known ?? {}, key));
    if (!wanted || (typeof wanted === "function" ? wanted === known : covered(wanted))) continue;
    Reflect.set(Container, name, wanted, Class);
    late.add(Class);
  }
  return late.has(Class);
}

/** What `Outbound` needs of the object. */
interface Owner {
  fields: { constructor: unknown; allowedHosts?: string[]; deniedHosts?: string[]; enableInternet: boolean };
  overrides(): Overrides;
  /** Stores them, and resolves once a running container is under them. */
  store(change: (present: Overrides) => Overrides): Promise<void>;
}

export class Outbound {
  constructor(private readonly owner: Owner) {}

  /** Nothing unless the class has handlers or host lists. */
  get routing(): Routing | undefined {
    const { allowedHosts, deniedHosts, enableInternet } = this.owner.fields;
    const Class = this.#class;
    const inObject = registerMissed(Class);
    const lists = {
      allowedHosts: allowedHosts && checkedHosts(allowedHosts),
      deniedHosts: deniedHosts && checkedHosts(deniedHosts),
    };
    const all = { ...lists, ...this.owner.overrides() };
    if (!STATICS.some((name) => Class[name]) && !Object.values(all).some(Boolean)) return undefined;
    return { ...all, className: Class.name, enableInternet, inObject };
  }

  get byHost(): Record<string, HandlerChoice> {
    return this.owner.overrides().outboundByHostOverrides ?? {};
  }

  async setHandler(choice: HandlerChoice): Promise<void> {
    await this.#override({ outboundHandlerOverride: this.#checked(choice) });
  }

  async setByHost(handlers: Record<string, string | HandlerChoice>): Promise<void> {
    const choices = Object.entries(handlers).map(([host, each]) => [checkedHosts([host])[0], this.#checked(each)]);
    await this.#override({ outboundByHostOverrides: Object.fromEntries(choices) });
  }

  byHostWithout(host: string): Record<string, HandlerChoice> {
    const { [host.toLowerCase()]: _, ...rest } = this.byHost;
    return rest;
  }

  async setList(list: HostList, hosts: string[]): Promise<void> {
    await this.#override({ [list]: checkedHosts(hosts) });
  }

  listWithout(list: HostList, host: string): string[] {
    return (this.routing?.[list] ?? []).filter((each) => each !== host.toLowerCase());
  }

  get #class(): Handlers {
    return this.owner.fields.constructor as Handlers;
  }

  #checked(given: string | HandlerChoice): HandlerChoice {
    const choice = typeof given === "string" ? { method: given } : given;
    registerMissed(this.#class);
    const { name, outboundHandlers = {} } = this.#class;
    if (Object.hasOwn(outboundHandlers, choice.method)) return choice;
    throw invalid(`Outbound handler method '${choice.method}' not found in ${name}.outboundHandlers.`);
  }

  #override(changes: Overrides): Promise<void> {
    return this.owner.store((present) => {
      const all = { ...present, ...changes };
      if (JSON.stringify(all).length > LIMITS.envBytes)
        throw invalid(`The outbound rules may total ${LIMITS.envBytes} bytes.`);
      return all;
    });
  }
}
