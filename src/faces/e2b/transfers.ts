// envd's /files: downloads, uploads and their signed URLs.

import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { Busboy } from "@fastify/busboy";
import { piecesOf } from "../../cloudflare/bodies.ts";
import { concat, secretsEqual, streamOf } from "../../protocol/bytes.ts";
import { messageOf } from "../../protocol/errors.ts";
import { KiB } from "../../protocol/limits.ts";
import { addressOf, isTenantsId } from "../../protocol/tenancy.ts";
import { HEADER } from "../../protocol/wire.ts";
import type { Body } from "../../sdk/routes.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import { gatewayOfToken } from "../gateway/auth.ts";
import { type Env, Gateway } from "../gateway/gateway.ts";
import { E2bError, notRunning } from "./errors.ts";
import { E2B } from "./facet.ts";
import { METADATA_PREFIX, tidy } from "./filesystem.ts";
import { lookUp, objectNameOf } from "./requests.ts";

/** A signed URL on the API's own host names no sandbox, so the tokens of this many are tried. */
const CANDIDATES = 1000;
const SMALL_BYTES = 256 * KiB;

/** The API of the sandbox whose token made this URL's signature. */
export async function signedApi(env: Env, request: Request, id: string | undefined): Promise<SandboxApi> {
  const query = new URL(request.url).searchParams;
  const [signature, expiration] = [query.get("signature"), query.get("signature_expiration")];
  if (!signature) throw new E2bError(401, "missing signature query parameter");
  if (!/^v1_.{43}$/.test(signature)) throw new E2bError(401, "invalid signature");
  if (expiration && !(Number(expiration) * 1000 >= Date.now())) throw new E2bError(401, "signature is already expired");
  const claim = [query.get("path") ?? "", request.method === "POST" ? "write" : "read", query.get("username") ?? ""];
  const signs = (token: string): boolean => {
    const hash = createHash("sha256").update([...claim, token, ...(expiration ? [expiration] : [])].join(":"));
    return secretsEqual(signature.replaceAll(" ", "+"), `v1_${hash.digest("base64").replace(/=+$/, "")}`);
  };

  let found: { id: string; token: string } | undefined;
  if (id) {
    const { tenant } = addressOf(await objectNameOf(env, id));
    const token = (await lookUp(new Gateway(env, { tenant }), id))?.tokens.owner;
    // A wrong signature must not tell whether a tenant's sandbox exists.
    if (!token && !isTenantsId(id)) throw notRunning();
    if (token && signs(token)) found = { id, token };
  }
  for (const state of id ? [] : (["running", "asleep"] as const)) {
    if (found) break;
    const { sandboxes } = await new Gateway(env, {}).list({
      tenant: undefined,
      states: [state],
      face: { name: E2B },
      limit: CANDIDATES,
    });
    found = sandboxes.flatMap(({ id, face }) =>
      face?.token && signs(face.token) ? [{ id, token: face.token }] : [],
    )[0];
  }
  if (!found) throw new E2bError(401, "invalid signature");
  return gatewayOfToken(env, request, found.token, E2B).api(found.id);
}

export async function download(api: SandboxApi, request: Request): Promise<Response> {
  const query = new URL(request.url).searchParams;
  const range = request.headers.get("range");
  const input = { path: query.get("path") || ".", user: query.get("username") || "user" };
  const response = await api.send("readFile", input, { headers: range ? { range } : {} });
  // The SDKs tell an empty file by its Content-Length.
  return new Response(response.headers.get(HEADER.length) === "0" ? "" : response.body, response);
}

function notWhole(error: unknown): E2bError {
  return error instanceof E2bError ? error : new E2bError(400, `The upload is not whole: ${messageOf(error)}`);
}

/** A small file goes whole, which saves the round trip that a stream needs. */
async function bodyOf(source: AsyncIterable<Uint8Array>): Promise<Body> {
  const iterator = source[Symbol.asyncIterator]();
  const head: Uint8Array[] = [];
  for (let size = 0; size <= SMALL_BYTES; ) {
    const { done, value } = await iterator.next().catch((error) => Promise.reject(notWhole(error)));
    if (done) return concat(head);
    head.push(value);
    size += value.length;
  }
  async function* all(): AsyncGenerator<Uint8Array> {
    yield* head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return streamOf(all());
}

type Part = [filename: string | undefined, content: AsyncIterable<Uint8Array>];

/** One part at a time, as it arrives, so that no file is held whole. */
function partsOf(body: AsyncIterable<Uint8Array>, contentType: string): AsyncIterable<Part> {
  const parser = new Busboy({ headers: { "content-type": contentType }, preservePath: true, isPartAFile: () => true });
  const parts = new Readable({ objectMode: true, read: () => {} });
  let latest: Readable | undefined;
  const fail = (error: unknown): void => {
    for (const each of [latest, parts]) each?.destroy(notWhole(error));
  };
  parser.on("file", (field, content, filename) => {
    // Its reader gets the error too. This keeps one that has no reader yet from being uncaught.
    latest = content.on("error", fail);
    if (field !== "file") content.resume();
    else parts.push([filename?.replace(/%(22|0A|0D)/g, decodeURIComponent), content] satisfies Part);
  });
  parser.on("finish", () => parts.push(null)).on("error", fail);
  Readable.from(body, { objectMode: false }).on("error", fail).pipe(parser);
  return parts;
}

export async function upload(api: SandboxApi, request: Request): Promise<Response> {
  const query = new URL(request.url).searchParams;
  const type = request.headers.get("content-type") ?? "";
  const encoding = request.headers.get("content-encoding") ?? "identity";
  if (encoding !== "gzip" && encoding !== "identity") throw new E2bError(400, "Content-Encoding may only be gzip.");
  const sent = request.body ?? new Blob([]).stream();
  const body = piecesOf(encoding === "gzip" ? sent.pipeThrough(new DecompressionStream("gzip")) : sent);
  const pairs = [...request.headers].flatMap(([name, value]) =>
    /^x-metadata-./.test(name) ? [[name.slice("x-metadata-".length), value]] : [],
  );
  const attributes = JSON.stringify(Object.fromEntries(pairs.map(([key, value]) => [METADATA_PREFIX + key, value])));
  const isMultipart = /^multipart\//i.test(type);
  if (isMultipart && !/boundary=/i.test(type)) throw new E2bError(400, "The multipart Content-Type has no boundary.");

  const written: object[] = [];
  for await (const [filename, content] of isMultipart ? partsOf(body, type) : [[undefined, body] satisfies Part]) {
    const target = query.get("path") || filename;
    if (!target) throw new E2bError(400, 'The upload names no path. Give the "path" parameter, or a filename.');
    const input = { path: target, user: query.get("username") || "user", attributes };
    const path = tidy((await api.call("writeFile", input, { body: await bodyOf(content) })).path);
    const metadata = pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
    written.push({ name: path.split("/").at(-1), path, type: "file", metadata });
  }
  return Response.json(written);
}
