// The Worker's side of previews: from a host name to a sandbox's object.

import { isAlias, parsePreviewHost } from "../protocol/preview-host.ts";
import { previewFailure, unknownPreview } from "../sandbox/features/preview-page.ts";
import { internalRequest, stubOf } from "./address.ts";
import type { SandboxNamespace } from "./namespace.ts";
import { peersIn } from "./peers.ts";

/** An alias is a hash of its object's name, so what it led to once stays true. */
const resolved = new Map<string, string>();
const MOST_RESOLVED = 1000;

export async function nameBehind(alias: string, namespace: SandboxNamespace): Promise<string | undefined> {
  const id =
    resolved.get(alias) ??
    (await peersIn(() => namespace)
      .alias(alias)
      .resolve());
  if (resolved.size >= MOST_RESOLVED) resolved.clear();
  if (id !== undefined) resolved.set(alias, id);
  return id;
}

/**
 * Serves a request whose host is a preview's. Gives null for any other.
 *
 * @example
 * const preview = await proxyToSandbox(request, env);
 * if (preview) return preview;
 */
export async function proxyToSandbox(request: Request, env: { Sandbox: SandboxNamespace }): Promise<Response | null> {
  const label = parsePreviewHost(new URL(request.url).hostname);
  if (!label) return null;
  return toPreview(request, env.Sandbox, isAlias(label.id) ? nameBehind(label.id, env.Sandbox) : label.id);
}

export async function toPreview(
  request: Request,
  namespace: SandboxNamespace,
  objectName: string | Promise<string | undefined>,
): Promise<Response> {
  try {
    const id = await objectName;
    if (id === undefined) return previewFailure(unknownPreview(), request);
    const inner = internalRequest("preview", "/", request, request.url);
    // Cloudflare asks every Worker for Brotli, and a body that the app has encoded reaches the visitor as it is.
    if (request.cf) inner.headers.set("accept-encoding", String(request.cf.clientAcceptEncoding || "identity"));
    return await stubOf(namespace, id).fetch(inner, { redirect: "manual" });
  } catch (error) {
    console.error(error);
    return new Response("The sandbox could not be reached.", { status: 500 });
  }
}
