// Stands in for DNS, which the sealed network lacks: whatever the Worker fetches, it gets from the servers of sites.ts.
import { env } from "cloudflare:workers";

const realFetch = globalThis.fetch;
globalThis.fetch = (input, init) => {
  const request = new Request(input, init);
  const { protocol, host, pathname, search } = new URL(request.url);
  // The S3 server of s3.ts is reached by its address.
  if (host.startsWith("127.0.0.1:") && pathname.startsWith("/data/")) return realFetch(input, init);
  const base =
    host === "down.test"
      ? env.SITE_HTTP.replace("http:", "https:")
      : protocol === "https:"
        ? env.SITE_HTTPS
        : env.SITE_HTTP;
  const local = new Request(base + pathname + search, request);
  local.headers.set("x-site", host);
  return realFetch(local, { encodeResponseBody: init?.encodeResponseBody });
};
