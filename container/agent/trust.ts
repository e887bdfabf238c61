// Under a network policy, HTTPS ends at the platform's proxy, whose authority is new for each container.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { SandloftError } from "../../src/protocol/errors.ts";
import type { Variables } from "./environment.ts";

const AUTHORITY = "/etc/cloudflare/certs/cloudflare-containers-ca.crt";
const BUNDLE = "/etc/ssl/certs/ca-certificates.crt";
/** So that `update-ca-certificates`, which apt runs, keeps it in the bundle. */
const LOCAL_COPY = "/usr/local/share/ca-certificates/sandloft.crt";
const APPEAR_WITHIN_MS = 10_000;

/** For programs that bring a bundle of their own, and ignore the system's. */
const BUNDLE_VARIABLES = `SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO AWS_CA_BUNDLE
  CARGO_HTTP_CAINFO DENO_CERT CONDA_SSL_VERIFY MAMBA_SSL_VERIFY`.split(/\s+/);

function read(path: string): string {
  return existsSync(path) ? readFileSync(path, "utf8") : "";
}

/** Makes the system trust the authority, and gives the variables that make the rest do so. */
export async function trustProxy(): Promise<Variables> {
  const giveUpAt = performance.now() + APPEAR_WITHIN_MS;
  while (!read(AUTHORITY).includes("END CERTIFICATE")) {
    if (performance.now() > giveUpAt) {
      throw new SandloftError("CONTAINER_UNAVAILABLE", `The platform did not provide ${AUTHORITY}, which HTTPS needs.`);
    }
    await Bun.sleep(10);
  }
  const authority = `${read(AUTHORITY).trim()}\n`;
  // A snapshot brings an earlier container's.
  const earlier = read(LOCAL_COPY);
  if (earlier !== authority || !read(BUNDLE).includes(authority)) {
    for (const path of [BUNDLE, LOCAL_COPY]) mkdirSync(dirname(path), { recursive: true });
    writeFileSync(BUNDLE, read(BUNDLE).replaceAll(earlier, "") + authority);
    writeFileSync(LOCAL_COPY, authority);
  }
  return { ...Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, BUNDLE])), NODE_EXTRA_CA_CERTS: LOCAL_COPY };
}
