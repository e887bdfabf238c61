import { canonicalHost, type DetailedRule, type Policy, PRESETS } from "../protocol/network.ts";

/** Each asks a server to act as if the method were another. */
const METHOD_OVERRIDES = ["x-http-method-override", "x-http-method", "x-method-override"];

function matches(pattern: string, host: string): boolean {
  if (Object.hasOwn(PRESETS, pattern)) return (PRESETS[pattern] as string[]).some((each) => matches(each, host));
  if (pattern.startsWith("*.")) return host.endsWith(`.${canonicalHost(pattern.slice(2))}`);
  return pattern === "*" || host === canonicalHost(pattern);
}

export function isAmong(host: string, patterns: string[]): boolean {
  return patterns.some((pattern) => matches(pattern, host));
}

export function hostOf(url: URL): string {
  return url.hostname.replace(/\.+$/, "");
}

/** The addresses that a policy allows. A deployed Worker cannot fetch one. */
export function addressesIn({ allow = [] }: Policy): string[] {
  return allow
    .map((rule) => (typeof rule === "string" ? rule : rule.host))
    .filter((host) => /^[\d.]+$|^\[/.test(canonicalHost(host) ?? ""));
}

/** Any address counts, since one could stand in for a name that is denied. */
function isAddressOrLocal(host: string): boolean {
  return /^[\d.]+$|^\[|^[^.]*$|\.(localhost|local|localdomain|internal|lan|home\.arpa)$/.test(host);
}

/** The segments as the most lenient server would read them. */
function loosely(path: string): string[] {
  let decoded = path;
  for (let before = ""; decoded !== before; ) {
    before = decoded;
    decoded = decoded.replace(/%([0-9a-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
  }
  return decoded
    .split(/[/\\]/)
    .map((segment) => segment.replace(/[;\0].*/s, "").toLowerCase())
    .filter((segment) => segment !== "" && segment !== ".");
}

function encoded(prefix: string): string {
  return new URL(`http://host${prefix}`).pathname.replace(/\/+$/, "");
}

/** An allow rule must fit however the request is read, and a deny rule fits if any reading does. */
function fits({ methods, paths }: DetailedRule, request: Request, path: string, reading: "every" | "some"): boolean {
  const asked = [request.method, ...METHOD_OVERRIDES.flatMap((name) => request.headers.get(name) ?? [])];
  const listed = (method: string): boolean =>
    methods?.some((each) => each.toUpperCase() === method.toUpperCase()) ?? true;
  if (!asked[reading](listed)) return false;
  if (!paths) return true;
  const segments = loosely(path);
  if (segments.includes("..")) return reading === "some";
  if (reading === "every") return paths.map(encoded).some((prefix) => `${path}/`.startsWith(`${prefix}/`));
  return paths.some((prefix) => loosely(encoded(prefix)).every((segment, i) => segment === segments[i]));
}

/** Why a policy blocks a request, or nothing if it may go. */
export function refusalOf({ allow = ["*"], deny = [] }: Policy, request: Request): string | undefined {
  const url = new URL(request.url);
  const host = hostOf(url);
  const forHost = (rules: typeof allow): DetailedRule[] =>
    rules.map((rule) => (typeof rule === "string" ? { host: rule } : rule)).filter((rule) => matches(rule.host, host));

  if (allow.length === 0) return "this sandbox has no network, so it may reach no host";
  if (url.port !== "") return "only ports 80 and 443 can be reached";
  if (canonicalHost(request.headers.get("host")?.replace(/:(80|443)$/, "") ?? host) !== host) {
    return "its Host header names another host";
  }
  if (forHost(deny).some((rule) => fits(rule, request, url.pathname, "some"))) return 'a "deny" rule covers it';
  const allowing = forHost(allow).filter((rule) => rule.host !== "*" || !isAddressOrLocal(host));
  if (allowing.some((rule) => fits(rule, request, url.pathname, "every"))) return undefined;
  if (allowing.length > 0) return 'no "allow" rule for that host has this method and path';
  return isAddressOrLocal(host)
    ? 'an address or a local name needs an "allow" rule of its own'
    : 'the host is not in "allow"';
}
