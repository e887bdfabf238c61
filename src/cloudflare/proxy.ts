import { ContainerProxy as HandlerRouter } from "@cloudflare/containers";
import type { EgressRules, Routing } from "../contracts/machine.ts";
import { inject, ofEqualLength, type Swaps, scrubBody, scrubText } from "../egress/injection.ts";
import { serveMounts } from "../egress/mount-gate.ts";
import { hostOf, refusalOf } from "../egress/rules.ts";
import { concat, streamOf } from "../protocol/bytes.ts";
import { messageOf } from "../protocol/errors.ts";
import { UNCOUNTED_BYTES } from "../protocol/memory.ts";
import { MOUNT_HOST } from "../protocol/mounts.ts";
import type { EgressEntry } from "../protocol/network.ts";
import { internalRequest } from "./address.ts";
import { piecesOf, workerdBodies } from "./bodies.ts";
import { askBucket } from "./buckets.ts";
import { configOf } from "./config.ts";
import { bindingsOf, namespaceOf } from "./namespace.ts";

/** With these, a request needs no word with the object. */
export interface EgressProps extends EgressRules {
  objectId: string;
}

/** What the proxy asks of a sandbox's object. */
interface Owner extends Fetcher {
  sandloftEgress(entry: EgressEntry, seq?: number): Promise<number>;
}

type Report = (verdict: EgressEntry["verdict"], status: number, bytes: number | null) => Promise<unknown>;

/** The status by which the 0.x host lists refuse. */
const DISALLOWED = 520;

export function routeToHandler(request: Request, env: unknown, objectId: string, routing: Routing): Promise<Response> {
  const props = { ...routing, containerId: objectId, interceptAll: true };
  // What no handler takes goes out by `fetch`, which is to pass Cloudflare's shared cache by.
  return HandlerRouter.prototype.fetch.call({ env, ctx: { props } }, new Request(request, { cache: "no-store" }));
}

function lengthOf({ headers, body }: Response): number | null {
  const declared = headers.get("content-length");
  return !body ? 0 : declared === null ? null : Number(declared);
}

/** Reports a response as it begins and, if its size was not known then, again as it ends. */
async function passOn(response: Response, swaps: Swaps, encoded: boolean, report: Report): Promise<Response> {
  const { status, body, webSocket } = response;
  const statusText = scrubText(response.statusText, swaps);
  const headers = new Headers(Array.from(response.headers, ([name, text]) => [name, scrubText(text, swaps)]));
  const rewritten = swaps.size > 0 && body !== null;
  if (rewritten && !/^(identity|gzip|br)$/.test(headers.get("content-encoding") ?? "identity")) {
    void body.cancel();
    throw new Error("its reply is compressed in a way that cannot be checked for the secret");
  }
  // Cloudflare ends a reply that has no length without TLS's closing message, which rustls takes for an attack.
  const length = headers.has("content-encoding") && rewritten ? null : lengthOf(response);
  if (rewritten && length !== null && length <= UNCOUNTED_BYTES) {
    const whole = concat(await Array.fromAsync(scrubBody(piecesOf(body), swaps)));
    headers.delete("content-length");
    void report("allowed", status, whole.length);
    return new Response(whole, { status, statusText, headers });
  }
  void report("allowed", status, length);
  if (webSocket || !body) return new Response(null, { status, statusText, headers, webSocket });
  if (rewritten) for (const name of ["content-length", "content-encoding"]) headers.delete(name);
  const init = { status, statusText, headers, encodeBody: encoded ? "manual" : "automatic" } as const;
  if (!rewritten && (length !== null || !encoded)) return new Response(body, init);

  const left = new AbortController();
  async function* counted(): AsyncGenerator<Uint8Array> {
    let bytes = 0;
    try {
      for await (const piece of scrubBody(
        piecesOf(body, left.signal),
        length === null ? swaps : ofEqualLength(swaps),
      )) {
        bytes += piece.length;
        yield piece;
      }
    } finally {
      await report("allowed", status, bytes);
    }
  }
  const scrubbed = streamOf(counted(), () => left.abort());
  return new Response(length === null ? scrubbed : workerdBodies.withLength(scrubbed, length), init);
}

/** Every HTTP and HTTPS request of a sandbox under a policy comes here. A Worker exports it under this name. */
export class ContainerProxy extends HandlerRouter {
  override async fetch(request: Request): Promise<Response> {
    const props = this.ctx.props as unknown as Partial<EgressProps>;
    // A Container class in the same Worker uses this export too.
    if (props.objectId === undefined) return super.fetch(request);
    const { objectId, policy, routing } = props;
    const url = new URL(request.url);
    if (url.hostname === MOUNT_HOST)
      return serveMounts(request, props.mounts ?? [], (mount, call) => askBucket(this.env, mount, call));
    const namespace = namespaceOf(objectId, bindingsOf(this.env), bindingsOf(this.ctx.exports));
    const owner = namespace.get(namespace.idFromString(objectId)) as Owner;
    const report = this.#reporter(owner, request, url);
    const refuse = async (verdict: EgressEntry["verdict"], status: number, text: string): Promise<Response> => {
      await report(verdict, status, 0);
      // npm, pip and apt show the status text alone.
      const statusText = `${verdict === "blocked" ? "Sandloft blocked" : "Sandloft could not reach"} ${url.host}`;
      return new Response(`${statusText}: ${text}.\n`, { status, statusText });
    };

    const refusal = policy && refusalOf(policy, request);
    if (refusal) return refuse("blocked", 403, refusal);
    try {
      const headers = new Headers(request.headers);
      const swaps = inject(headers, url, policy?.secrets ?? {}, configOf(this.env).secretsKeys);
      // The sandbox has had its "100 Continue", and the runtime would take a second one for the reply.
      headers.delete("expect");
      // The reply has to be readable to be scrubbed. Any other passes as the server encoded it.
      if (swaps.size > 0) headers.set("accept-encoding", "identity");
      const encoded = swaps.size === 0 && !routing;
      // A redirect goes back to the client, whose next request is judged afresh.
      const outgoing = new Request(request, { headers, redirect: "manual" });
      const encodeResponseBody = encoded ? "manual" : "automatic";
      // Cloudflare's cache is shared, and would give one sandbox what another fetched with its secret.
      if (!routing)
        return await passOn(await fetch(outgoing, { encodeResponseBody, cache: "no-store" }), swaps, encoded, report);
      const response = await (routing.inObject
        ? owner.fetch(internalRequest("egress", `/${encodeURIComponent(request.url)}`, outgoing))
        : routeToHandler(outgoing, this.env, objectId, routing));
      const refused = response.status === DISALLOWED;
      return await passOn(response, swaps, encoded, (verdict, ...rest) =>
        report(refused ? "blocked" : verdict, ...rest),
      );
    } catch (error) {
      // A user's handler may say anything as it fails, and the sandbox is not to hear it.
      if (routing) console.error(error);
      return refuse("failed", 502, routing ? "the Worker's log says why" : messageOf(error).replace(/\.$/, ""));
    }
  }

  #reporter(owner: Owner, { method }: Request, url: URL): Report {
    const known = { at: new Date().toISOString(), method, host: hostOf(url), path: url.pathname.slice(0, 512) };
    let written: Promise<number | undefined> = Promise.resolve(undefined);
    return (verdict, status, bytes) => {
      // The log must not be able to fail a request.
      written = written
        .then((seq) => owner.sandloftEgress({ ...known, verdict, status, bytes }, seq))
        .catch(() => undefined);
      this.ctx.waitUntil(written);
      return written;
    };
  }
}
