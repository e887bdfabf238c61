import { startWrangler } from "../wrangler.ts";
import { startSites } from "./sites.ts";

export default async function setup({ provide }) {
  const sites = await startSites();
  const { origin, log, stop } = await startWrangler("test/e2e/wrangler.toml", {
    vars: { SITE_HTTP: sites.http, SITE_HTTPS: sites.https, SANDLOFT_SECRETS_KEY: "the-key-that-seals" },
    env: { NODE_EXTRA_CA_CERTS: sites.authorityFile },
  });
  provide("origin", origin);
  provide("log", log);
  provide("site", sites.http);
  return () => stop().finally(sites.stop);
}
