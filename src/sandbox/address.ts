// How a Worker reaches an object's own routes. No request from the internet can bear these hosts.
import type { SandboxNamespace } from "../platform/namespace.ts";
import type { SandloftError } from "../protocol/errors.ts";
import { parsePreviewHost } from "../protocol/preview-host.ts";
import { shelfOperations } from "../protocol/shelves.ts";
import { Routes } from "../sdk/routes.ts";

export const SANDBOX_ORIGIN = "http://sandbox.sandloft.invalid";
export const SHELVES_ORIGIN = "http://shelves.sandloft.invalid";
export const PREVIEW_ORIGIN = "http://preview.sandloft.invalid";
/** A `Caller`, as JSON. The Worker always sets it, so no client can. */
export const CALLER = "x-sandloft-caller-token";
export const ORIGINAL_URL = "x-original-url";

/** No sandbox ID begins with a hyphen, so these names are free. */
export const CATALOG = "-catalog";
export function shelfName(kind: "template" | "volume", name: string): string {
  return `-${kind}:${name}`;
}

export function stubOf(
  namespace: SandboxNamespace,
  name: string,
  locationHint?: DurableObjectLocationHint | null,
): DurableObjectStub {
  return namespace.get(namespace.idFromName(name), locationHint ? { locationHint } : undefined) as DurableObjectStub;
}

/** Serves a request whose host is a preview's. Gives null for any other. */
export async function proxyToSandbox(request: Request, env: { Sandbox: SandboxNamespace }): Promise<Response | null> {
  const label = parsePreviewHost(new URL(request.url).hostname);
  return label ? toPreview(request, env.Sandbox, label.id) : null;
}

export async function toPreview(request: Request, namespace: SandboxNamespace, id: string): Promise<Response> {
  const inner = new Request(PREVIEW_ORIGIN, request);
  inner.headers.set(ORIGINAL_URL, request.url);
  try {
    return await stubOf(namespace, id).fetch(inner, { redirect: "manual" });
  } catch (error) {
    console.error(error);
    return new Response("The sandbox could not be reached.", { status: 500 });
  }
}

export function shelvesOf(
  namespace: SandboxNamespace,
  translate?: (error: SandloftError) => Error,
): Routes<typeof shelfOperations> {
  return new Routes(
    shelfOperations,
    (path, init) => stubOf(namespace, CATALOG).fetch(SHELVES_ORIGIN + path, init),
    translate,
  );
}
