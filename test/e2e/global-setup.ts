import { startWrangler } from "../wrangler.ts";

export default async function setup({ provide }) {
  const { origin, log, stop } = await startWrangler("test/e2e/wrangler.toml");
  provide("origin", origin);
  provide("log", log);
  return stop;
}
