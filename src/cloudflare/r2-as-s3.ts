// Answers S3's requests for files from an R2 binding.
import { type S3Call, s3Error, textsIn, xmlReply } from "../egress/s3.ts";
import { decodeText, readBounded } from "../protocol/bytes.ts";
import { MiB } from "../protocol/limits.ts";
import { rangeReply } from "../protocol/range.ts";

const META = "x-amz-meta-";

function noSuchKey(): Response {
  return s3Error(404, "NoSuchKey", "There is no such file.");
}

function metadataIn({ headers }: S3Call): R2MultipartOptions {
  const own = [...headers].flatMap(([name, value]) =>
    name.startsWith(META) ? [[name.slice(META.length), value]] : [],
  );
  return { httpMetadata: headers, customMetadata: Object.fromEntries(own) };
}

async function list(bucket: R2Bucket, { query }: S3Call): Promise<Response> {
  const asked = (name: string): string | undefined => query.get(name) || undefined;
  const [prefix, delimiter, marker] = [asked("prefix"), asked("delimiter"), asked("marker")];
  // A marker that is a folder stands for all that is in it.
  const after = delimiter && marker?.endsWith(delimiter) && marker !== prefix ? `${marker}\u{10ffff}` : marker;
  const cursor = asked("continuation-token");
  const limit = Math.min(Number(asked("max-keys")) || 1000, 1000);
  const page = await bucket.list({ prefix, delimiter, limit, cursor, startAfter: after ?? asked("start-after") });
  const names = [...page.objects.map(({ key }) => key), ...page.delimitedPrefixes];
  return xmlReply("ListBucketResult", {
    Prefix: prefix ?? "",
    IsTruncated: page.truncated,
    NextContinuationToken: page.truncated && asked("list-type") ? page.cursor : undefined,
    NextMarker: page.truncated
      ? names.sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b))).at(-1)
      : undefined,
    Contents: page.objects.map(({ key, uploaded, httpEtag, size }) => ({
      Key: key,
      LastModified: uploaded.toISOString(),
      ETag: httpEtag,
      Size: size,
    })),
    CommonPrefixes: page.delimitedPrefixes.map((Prefix) => ({ Prefix })),
  });
}

async function read(bucket: R2Bucket, key: string, range: string | null, withBody: boolean): Promise<Response> {
  const found = await bucket.head(key);
  if (!found) return noSuchKey();
  const { start, end, init } = rangeReply(range, found.size);
  const headers = new Headers(init.headers);
  headers.set("content-type", found.httpMetadata?.contentType ?? "application/octet-stream");
  headers.set("content-length", String(end - start));
  headers.set("etag", found.httpEtag);
  headers.set("last-modified", found.uploaded.toUTCString());
  for (const [name, value] of Object.entries(found.customMetadata ?? {}))
    if (/^[\w-]+$/.test(name) && /^[ -~]*$/.test(value)) headers.set(META + name, value);
  if (!withBody || start === end) return new Response(null, { ...init, headers });
  const part = { range: { offset: start, length: end - start }, onlyIf: { etagMatches: found.etag } };
  const object = await bucket.get(key, part);
  if (object && "body" in object) return new Response(object.body, { ...init, headers });
  return s3Error(503, "SlowDown", "The file changed as it was read.");
}

async function write(bucket: R2Bucket, call: S3Call): Promise<Response> {
  const { key, query, headers, source } = call;
  const copied =
    source === undefined ? undefined : await read(bucket, source, headers.get("x-amz-copy-source-range"), true);
  if (copied && !copied.ok) return copied;
  const body = (copied ? copied.body : call.body) ?? new Uint8Array();
  const uploadId = query.get("uploadId");
  const inherits = copied && headers.get("x-amz-metadata-directive") !== "REPLACE";
  const { etag } = uploadId
    ? await bucket.resumeMultipartUpload(key, uploadId).uploadPart(Number(query.get("partNumber")), body)
    : await bucket.put(key, body, metadataIn(inherits ? { ...call, headers: copied.headers } : call));
  if (!copied) return new Response(null, { headers: { etag: `"${etag}"` } });
  return xmlReply(uploadId ? "CopyPartResult" : "CopyObjectResult", {
    LastModified: new Date().toISOString(),
    ETag: `"${etag}"`,
  });
}

async function finish(upload: R2MultipartUpload, { body, headers }: S3Call): Promise<Response> {
  const error = (): Error => new Error("The list of parts is too long.");
  const xml = decodeText(
    await readBounded(new Response(body, { headers }), { bytes: 4 * MiB, error, room: ["work", 3] }),
  );
  const numbers = textsIn(xml, "PartNumber");
  const parts = textsIn(xml, "ETag").map((etag, i) => ({
    partNumber: Number(numbers[i]),
    etag: etag.replaceAll('"', ""),
  }));
  return xmlReply("CompleteMultipartUploadResult", { ETag: (await upload.complete(parts)).httpEtag });
}

export async function answerFromR2(bucket: R2Bucket, call: S3Call): Promise<Response> {
  const { method, key, query, headers } = call;
  if (!key) return list(bucket, call);
  if (method === "GET" || method === "HEAD") return read(bucket, key, headers.get("range"), method === "GET");
  if (method === "PUT") return write(bucket, call);
  const uploadId = query.get("uploadId");
  const upload = uploadId ? bucket.resumeMultipartUpload(key, uploadId) : undefined;
  if (method === "DELETE") {
    await (upload ? upload.abort() : bucket.delete(key));
    return new Response(null, { status: 204 });
  }
  if (upload) return finish(upload, call);
  const begun = await bucket.createMultipartUpload(key, metadataIn(call));
  return xmlReply("InitiateMultipartUploadResult", { UploadId: begun.uploadId });
}
