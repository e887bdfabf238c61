// What a sandbox may ask of a mounted bucket. It sees the prefix as the whole bucket, and can do nothing but use files.
import { decodeText, readBounded } from "../protocol/bytes.ts";
import { failedWith, messageOf } from "../protocol/errors.ts";
import { MiB } from "../protocol/limits.ts";
import { hasDotSegment, type Mount } from "../protocol/mounts.ts";
import { prefixOf, specOf } from "./mounts.ts";
import { escapeXml, type S3Call, s3Error, textsIn, unescapeXml } from "./s3.ts";

const LIST_KEYS = ["prefix", "marker", "start-after"];
const LIST_QUERY = [...LIST_KEYS, "list-type", "delimiter", "max-keys", "continuation-token"];
const OBJECT_QUERY = ["uploads", "uploadId", "partNumber"];
/** No header for an ACL is among them, so a sandbox cannot publish a file. */
const REQUEST_HEADERS =
  /^(range|if-(none-)?match|content-(type|length|md5)|cache-control|x-amz-(meta-.*|metadata-directive|copy-source-range|storage-class|server-side-encryption.*))$/;
const REPLY_HEADERS = /^(etag|last-modified|accept-ranges|content-(type|length|range)|x-amz-meta-.*)$/;
/** A page has at most a thousand keys, of a KiB each. */
const XML_BYTES = 8 * MiB;

class Refusal extends Error {}

function keyIn(path: string, name: string): string {
  const [, bucket, key = ""] = /^\/?([^/]*)(?:\/(.*))?$/s.exec(decodeURIComponent(path)) ?? [];
  if (bucket !== name || hasDotSegment(key)) throw new Refusal("That is outside the mount.");
  return key;
}

function callOf(request: Request, mount: Mount, name: string): S3Call {
  const { method, body } = request;
  const { pathname, searchParams: query } = new URL(request.url);
  // Some clients name their operation there, which says nothing.
  query.delete("x-id");
  const [key, prefix] = [keyIn(pathname, name), prefixOf(mount)];
  if (mount.readOnly && method !== "GET" && method !== "HEAD") throw new Refusal("The mount is read-only.");
  const stray = [...query.keys()].find((each) => !(key ? OBJECT_QUERY : LIST_QUERY).includes(each));
  if (stray !== undefined || !(key ? ["GET", "HEAD", "PUT", "POST", "DELETE"] : ["GET"]).includes(method))
    throw new Refusal("A mount can only list, read, write and delete files.");
  const headers = new Headers([...request.headers].filter(([each]) => REQUEST_HEADERS.test(each)));
  if (!key) {
    // Made anew, since a server may read the second of two values.
    const asked = new URLSearchParams(Object.fromEntries(query));
    for (const each of LIST_KEYS) {
      const given = asked.get(each) ?? "";
      if (hasDotSegment(given.replace(/\.$/, ".x"))) throw new Refusal("That is outside the mount.");
      if (given || each === "prefix") asked.set(each, prefix + given);
    }
    return { method, key, query: asked, headers, body: null };
  }
  const source = request.headers.get("x-amz-copy-source");
  return { method, key: prefix + key, query, headers, body, source: source ? prefix + keyIn(source, name) : undefined };
}

async function xmlOf(response: Response): Promise<string> {
  const error = (): Error => new Error("The server's reply is too long.");
  return decodeText(await readBounded(response, { bytes: XML_BYTES, error, room: ["work", 3] }));
}

async function replyOf(response: Response, call: S3Call, prefix: string): Promise<Response> {
  const { status } = response;
  if (status >= 300 && status !== 304) {
    // The rest of a server's error can quote the key's ID and the session token.
    const xml = await xmlOf(response);
    const [code = "Failed", message = `The server answered ${status}.`] = ["Code", "Message"].map(
      (name) => textsIn(xml, name)[0],
    );
    return s3Error(Math.max(status, 400), code, message);
  }
  const headers = new Headers([...response.headers].filter(([name]) => REPLY_HEADERS.test(name)));
  if (call.key) return new Response(response.body, { status, headers });
  const listing = (await xmlOf(response)).replace(
    /(?<=<(?:Key|Prefix|Marker|NextMarker|StartAfter)>)[^<]+/g,
    (text) => {
      const key = unescapeXml(text);
      return escapeXml(key.startsWith(prefix) ? key.slice(prefix.length) : key);
    },
  );
  // The folder's own marker would be a file with no name.
  return new Response(listing.replace(/<Contents>\s*<Key><\/Key>.*?<\/Contents>/s, ""), {
    headers: { "content-type": "application/xml" },
  });
}

export async function serveMounts(
  request: Request,
  mounts: Mount[],
  ask: (mount: Mount, call: S3Call) => Promise<Response>,
): Promise<Response> {
  const name = new URL(request.url).pathname.split("/")[1] ?? "";
  const mount = mounts.find((each) => specOf(each).name === name);
  if (!mount) return s3Error(404, "NoSuchBucket", "The sandbox has no such mount.");
  try {
    const call = callOf(request, mount, name);
    return await replyOf(await ask(mount, call), call, prefixOf(mount));
  } catch (error) {
    if (failedWith(error, "RANGE_NOT_SATISFIABLE")) return s3Error(416, "InvalidRange", error.message);
    if (error instanceof Refusal || error instanceof URIError) return s3Error(403, "AccessDenied", error.message);
    return s3Error(502, "BadGateway", `The bucket could not be reached: ${messageOf(error)}`);
  }
}
