import { SandloftError } from "./errors.ts";
import { idProblem } from "./ids.ts";

/** `<port>-<id>-<token>`, which is one DNS label because a free certificate covers one level. */
export interface PreviewLabel {
  port: number;
  id: string;
  token: string;
}

const LABEL_LENGTH = 63;

export function checkPreviewHost(hostname: string): void {
  if (/(^|\.)workers\.dev$/i.test(hostname)) {
    const message = "Port exposure requires a custom domain: workers.dev has no wildcard host names.";
    throw new SandloftError("CUSTOM_DOMAIN_REQUIRED", message);
  }
  if (/^[\d.]+(:\d+)?$/.test(hostname)) {
    throw new SandloftError(
      "CUSTOM_DOMAIN_REQUIRED",
      'An IP address has no subdomains. Use "localhost" with its port.',
    );
  }
}

/** Whether the ID itself can stand in the host name, which has no case and few characters. Otherwise an alias does. */
export function fitsHost({ port, id, token }: PreviewLabel): boolean {
  return /^[a-z0-9_-]+$/.test(id) && `${port}-${id}-${token}`.length <= LABEL_LENGTH;
}

/** No ID begins with a hyphen. The rest is 128 bits of the ID's hash. */
export function isAlias(id: string): boolean {
  return /^-[0-9a-f]{32}$/.test(id);
}

export function previewUrl({ port, id, token }: PreviewLabel, hostname: string): string {
  const scheme = /(^|\.)localhost(:\d+)?$/i.test(hostname) ? "http" : "https";
  return `${scheme}://${port}-${id}-${token}.${hostname.toLowerCase()}/`;
}

/** Nothing for a host that is not a preview's. */
export function parsePreviewHost(hostname: string): PreviewLabel | undefined {
  const [, port, id = "", token = ""] = /^(\d{1,5})-([a-z0-9_-]+)-([a-z0-9_]{1,16})\./.exec(hostname) ?? [];
  return port && (isAlias(id) || !idProblem(id)) ? { port: Number(port), id, token } : undefined;
}

/** `<port>-<id>`, with no token, for a face that opens ports so. Its IDs are always ones that Sandloft chose. */
export function parseOpenHost(hostname: string): Omit<PreviewLabel, "token"> | undefined {
  const [, port, id = ""] = /^(\d{1,5})-([a-z0-9]{20})\./.exec(hostname) ?? [];
  return port ? { port: Number(port), id } : undefined;
}

/** Such a host is kept for sandboxes' pages, whether or not it names one. It never serves the API or the dashboard. */
export function isSandboxHost(hostname: string): boolean {
  return /^\d+-/.test(hostname);
}
