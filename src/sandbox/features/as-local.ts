// For apps that serve only localhost: they are told that a request is from there, and the visitor is never sent there.
import type { Bodies } from "../../contracts/bodies.ts";

/** The URL on another host, if it is on one that `isFrom` accepts. */
function moved(text: string | null, isFrom: (url: URL) => boolean, to: URL): string | undefined {
  const url = text === null ? null : URL.parse(text);
  if (!url || !isFrom(url)) return undefined;
  // An Origin has no path, and must not be given one.
  return to.origin + (text === url.origin ? "" : url.pathname + url.search + url.hash);
}

/** Next.js takes any host for its pages, and only localhost as the origin of a request for its own scripts and socket. */
export function vouchForNext(port: number, { url, headers }: Request): void {
  const { host, pathname } = new URL(url);
  if (/\/(_next\/|__nextjs)/.test(pathname) && URL.parse(headers.get("origin") ?? "")?.host === host) {
    headers.set("origin", `http://localhost:${port}`);
  }
}

/** What `hostHeader: "localhost"` does. */
export async function asLocal(
  port: number,
  request: Request,
  send: (request: Request) => Promise<Response>,
  bodies: Bodies,
): Promise<Response> {
  const outside = new URL(request.url);
  const inside = new URL(`http://localhost:${port}`);
  const local = new Request(inside.origin + outside.pathname + outside.search, request);
  for (const name of ["x-forwarded-host", "x-forwarded-proto", "cf-visitor"]) local.headers.delete(name);
  for (const name of ["origin", "referer"]) {
    // Another site's stays as it is, so that the app's check against forged requests still works.
    const value = moved(local.headers.get(name), ({ host }) => host === outside.host, inside);
    if (value) local.headers.set(name, value);
  }

  const response = await send(local);
  if (response.status === 101) return response;
  const headers = new Headers(response.headers);
  const isInside = (url: URL): boolean =>
    /^(localhost|127\.0\.0\.1|\[::1\])$/.test(url.hostname) && url.port === String(port);
  for (const name of ["location", "content-location", "access-control-allow-origin"]) {
    const value = moved(headers.get(name), isInside, outside);
    if (value) headers.set(name, value);
  }
  headers.delete("set-cookie");
  for (const cookie of response.headers.getSetCookie())
    headers.append("set-cookie", cookie.replace(/;\s*domain=\.?localhost\s*(?=;|$)/i, ""));
  return bodies.verbatim(response.body, { status: response.status, statusText: response.statusText, headers });
}
