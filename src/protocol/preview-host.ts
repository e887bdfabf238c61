import { SandloftError } from "./errors.ts";
import { idProblem } from "./ids.ts";

/** `<port>-<id>-<token>`, which is one DNS label because a free certificate covers one level. */
export interface PreviewLabel {
  port: number;
  id: string;
  token: string;
}

const LABEL_LENGTH = 63;

export function checkPreviewHost({ port, id, token }: PreviewLabel, hostname: string): void {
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
  const room = LABEL_LENGTH - `${port}--${token}`.length;
  const problem = /[A-Z]/.test(id)
    ? "Preview URLs require lowercase sandbox IDs, since host names have no case. Use one, or normalizeId: true."
    : !/^[a-z0-9_-]+$/.test(id)
      ? 'A sandbox ID in a preview URL may hold only lowercase letters, digits, "-" and "_".'
      : id.length > room && `A host name has room for ${room} characters of the ID, which has ${id.length}.`;
  if (problem) throw new SandloftError("INVALID_PREVIEW_ID", `Sandbox '${id}' cannot have a preview URL. ${problem}`);
}

export function previewUrl({ port, id, token }: PreviewLabel, hostname: string): string {
  const scheme = /(^|\.)localhost(:\d+)?$/i.test(hostname) ? "http" : "https";
  return `${scheme}://${port}-${id}-${token}.${hostname.toLowerCase()}/`;
}

/** Nothing for a host that is not a preview's. */
export function parsePreviewHost(hostname: string): PreviewLabel | undefined {
  const [, port, id = "", token = ""] = /^(\d{1,5})-([a-z0-9_-]+)-([a-z0-9_]{1,16})\./.exec(hostname) ?? [];
  return port && !idProblem(id) ? { port: Number(port), id, token } : undefined;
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
