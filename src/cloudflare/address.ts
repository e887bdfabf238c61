// How a Worker reaches an object's own routes, and how the object knows that it is the Worker.
//
// A user's Worker may pass any visitor's request to `sandbox.fetch`, so no host or header can be the proof. The proof is
// a field of `request.cf`, which only code in a Worker can set. `wrangler dev` lets a client set `cf` too, but gives
// every request from outside a CF-Connecting-IP, as the platform does. So an internal request travels without one.

import { catalogOperations } from "../protocol/catalog.ts";
import { SandloftError } from "../protocol/errors.ts";
import { isAlias } from "../protocol/preview-host.ts";
import type { Settings } from "../protocol/settings.ts";
import { scoped } from "../protocol/tenancy.ts";
import type { Caller } from "../protocol/tokens.ts";
import { Routes } from "../sdk/routes.ts";
import type { SandboxNamespace } from "./namespace.ts";

const DOMAIN = ".sandloft.invalid";
const CLIENT_ADDRESS = "cf-connecting-ip";

export const ORIGIN = {
  sandbox: `http://sandbox${DOMAIN}`,
  catalog: `http://shelves${DOMAIN}`,
  audit: `http://audit${DOMAIN}`,
  preview: `http://preview${DOMAIN}`,
  egress: `http://egress${DOMAIN}`,
  /** For the class that hosts the core. */
  host: `http://compat${DOMAIN}`,
} as const;
export type Route = keyof typeof ORIGIN;
const ROUTES = Object.keys(ORIGIN) as Route[];

/** A `Caller`, as JSON. The Worker always sets it, so no client can. */
export const CALLER = "x-sandloft-caller-token";
const ORIGINAL_URL = "x-original-url";

interface Marked {
  sandloft?: { clientAddress: string | null };
}

/** A request for one of an object's own routes. With `originalUrl`, it stands for a request that the object passes on. */
export function internalRequest(
  route: Route,
  path: string,
  init: RequestInit | Request,
  originalUrl?: string,
): Request {
  const plain = new Request(ORIGIN[route] + path, init as RequestInit);
  const cf: Marked = { sandloft: { clientAddress: plain.headers.get(CLIENT_ADDRESS) } };
  const request = new Request(plain, { cf } as RequestInit);
  request.headers.delete(CLIENT_ADDRESS);
  if (originalUrl !== undefined) request.headers.set(ORIGINAL_URL, originalUrl);
  return request;
}

/** Which of its own routes a request is for. It throws for one that has such a host and did not come from the Worker. */
export function routeOf(request: Request): Route | undefined {
  const route = ROUTES.find((each) => request.url.startsWith(`${ORIGIN[each]}/`));
  if (route === undefined || ((request.cf as Marked)?.sandloft && !request.headers.has(CLIENT_ADDRESS))) return route;
  throw new SandloftError("FORBIDDEN", "This host is Sandloft's own, and a visitor's request cannot go there.");
}

/** The request that an internal one stands for. It is no longer internal, wherever it is passed. */
export function originalOf(inner: Request, url = inner.headers.get(ORIGINAL_URL) ?? inner.url): Request {
  const request = new Request(new Request(url, inner), { cf: {} });
  const address = (inner.cf as Marked)?.sandloft?.clientAddress;
  if (address) request.headers.set(CLIENT_ADDRESS, address);
  return request;
}

export type ObjectRole =
  | { kind: "sandbox" | "catalog" | "alias" | "holders" | "audit" | "oauth" | "key" }
  | { kind: "template" | "volume"; name: string };

/** No sandbox ID begins with a hyphen, so these names are free. */
export const CATALOG = "-catalog";
export const HOLDERS = "-holders";
export const AUDIT = "-audit";
export const OAUTH = "-oauth";

export function objectName(kind: "template" | "volume" | "key", name: string): string {
  return `-${kind}:${name}`;
}

/** Of a name within its tenant. An object that was reached by its raw ID has none, and only sandboxes are reached so. */
export function roleOf(objectName = ""): ObjectRole {
  const [, kind, name = ""] = /^-(template|volume|key):(.*)$/.exec(objectName) ?? [];
  if (kind === "template" || kind === "volume") return { kind, name };
  if (kind === "key" || isAlias(objectName)) return { kind: kind === "key" ? kind : "alias" };
  const singles = new Map<string, ObjectRole>([
    [CATALOG, { kind: "catalog" }],
    [HOLDERS, { kind: "holders" }],
    [AUDIT, { kind: "audit" }],
    [OAUTH, { kind: "oauth" }],
  ]);
  return singles.get(objectName) ?? { kind: "sandbox" };
}

export function stubOf(
  namespace: SandboxNamespace,
  name: string,
  locationHint?: Settings["locationHint"],
): DurableObjectStub {
  return namespace.get(namespace.idFromName(name), locationHint ? { locationHint } : undefined) as DurableObjectStub;
}

/** Says who is calling. The client's own credentials go no further than the Worker. */
export function signed(request: Request, caller: Caller & { objectName?: string }): Request {
  request.headers.set(CALLER, JSON.stringify(caller));
  request.headers.delete("authorization");
  return request;
}

/** To the catalog of the caller's tenant. */
export function toCatalog(
  namespace: SandboxNamespace,
  path: string,
  init: RequestInit | Request,
  caller: Caller,
): Promise<Response> {
  return stubOf(namespace, scoped(caller.tenant, CATALOG)).fetch(
    signed(internalRequest("catalog", path, init), caller),
  );
}

export function catalogOf(
  namespace: SandboxNamespace,
  caller: Caller,
  translate?: (error: SandloftError) => Error,
): Routes<typeof catalogOperations> {
  return new Routes(catalogOperations, (path, init) => toCatalog(namespace, path, init, caller), translate);
}
