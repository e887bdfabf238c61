import { Sandloft } from "../sdk/client.ts";
import { CliError } from "./errors.ts";
import type { Host, LocalServer } from "./host.ts";

export interface Target extends Pick<LocalServer, "url" | "apiKey"> {
  /** Where these came from, for `doctor`. */
  source: string;
}

function withoutSlash(url: string): string {
  return url.replace(/\/+$/, "").replace("//127.0.0.1", "//localhost");
}

/** The variables, or else a dev server on this machine. A local key is never sent anywhere but to its own server. */
export function findTarget(host: Host): Target {
  const { SANDLOFT_URL: url, SANDLOFT_API_KEY: apiKey } = process.env;
  const servers = host.localServers();
  if (url) {
    const key = apiKey || servers.find((each) => withoutSlash(each.url) === withoutSlash(url))?.apiKey;
    if (!key) throw new CliError(`SANDLOFT_URL is ${url}, so SANDLOFT_API_KEY must be set too.`);
    return { url, apiKey: key, source: "SANDLOFT_URL" };
  }
  const own = servers
    .filter(({ dir }) => `${process.cwd()}/`.startsWith(`${dir}/`))
    .sort((a, b) => b.dir.length - a.dir.length)[0];
  const server = own ?? (servers.length === 1 ? servers[0] : undefined);
  if (server) return { url: server.url, apiKey: apiKey || server.apiKey, source: `the dev server of ${server.dir}` };
  if (servers.length > 1) {
    throw new CliError(
      `Several dev servers are running. Set SANDLOFT_URL to one of: ${servers.map((each) => each.url).join(", ")}.`,
    );
  }
  if (apiKey) return { url: "http://localhost:8787", apiKey, source: "the default address" };
  throw new CliError(
    "No Sandloft was found. Start one with `npm start` or `sandloft dev`, or set SANDLOFT_URL and SANDLOFT_API_KEY.",
  );
}

export function connect(host: Host): Sandloft {
  return new Sandloft(findTarget(host));
}
