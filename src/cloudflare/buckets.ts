// The two ways from the Worker to a mounted bucket: a signed request, or an R2 binding.
import { AwsV4Signer } from "aws4fetch";
import { credentialsOf } from "../egress/mounts.ts";
import { type S3Call, s3Error } from "../egress/s3.ts";
import type { Mount } from "../protocol/mounts.ts";
import { configOf } from "./config.ts";
import { bindingsOf } from "./namespace.ts";
import { answerFromR2 } from "./r2-as-s3.ts";

function pathOf(bucket: string, key: string): string {
  const strictly = (text: string): string =>
    encodeURIComponent(text).replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);
  return `/${bucket}/${key.split("/").map(strictly).join("/")}`;
}

export async function askBucket(env: unknown, mount: Mount, call: S3Call): Promise<Response> {
  const { endpoint, bucket, region } = mount;
  const { mountable, secretsKeys } = configOf(env);
  if (endpoint === undefined) {
    if (mountable.includes(bucket)) return answerFromR2(bindingsOf(env)[bucket] as R2Bucket, call);
    return s3Error(404, "NoSuchBucket", `The Worker has no R2 binding named ${bucket}.`);
  }
  const credentials = credentialsOf(mount, secretsKeys);
  if (!credentials)
    return s3Error(403, "AccessDenied", "SANDLOFT_SECRETS_KEY does not open the credentials. Set them again.");
  const { method, key, query, headers, body, source } = call;
  if (source !== undefined) headers.set("x-amz-copy-source", pathOf(bucket, source));
  const search = String(query).replaceAll("+", "%20");
  const url = `${endpoint.replace(/\/+$/, "")}${pathOf(bucket, key)}${search && `?${search}`}`;
  const signed = await new AwsV4Signer({ ...credentials, method, url, headers, service: "s3", region }).sign();
  // A file is passed on as it is stored, and Cloudflare's cache is shared.
  return fetch(url, {
    method,
    headers: signed.headers,
    body,
    redirect: "manual",
    cache: "no-store",
    encodeResponseBody: "manual",
  });
}
