// Who may reach a private port. All previews are one site to a browser, which so sends the cookie with a request from
// any other sandbox's page. The headers that say where a request comes from are what keeps those out.
import { parse, serialize } from "hono/utils/cookie";
import type { Clock } from "../../contracts/clock.ts";
import { randomName, secretsEqual } from "../../protocol/bytes.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { bearerOf, claimsOf } from "../../protocol/tokens.ts";
import { PREVIEW_TOKEN_HEADER } from "../../protocol/wire.ts";
import { Collection } from "../state/collection.ts";
import type { RecordView } from "../state/records.ts";
import type { Tokens } from "../state/tokens.ts";
import { forwardingPage } from "./preview-page.ts";

export const LINK_PARAMETER = "sandloft_link";
const COOKIE = "__Host-sandloft";
/** Browsers keep no cookie for longer. */
const LONGEST_COOKIE_SECONDS = 400 * 86_400;

function locked(why: string): SandloftError {
  return new SandloftError("PRIVATE_PREVIEW", `This preview is private, and ${why}.`);
}

/** A page of another site may lead a visitor here, as a sign-in does on its way back. It may do nothing else. */
function isFromItself({ url, method, headers }: Request): boolean {
  const [origin, site] = [headers.get("origin"), headers.get("sec-fetch-site")];
  if (origin !== null && URL.parse(origin)?.host !== new URL(url).host) return false;
  const isVisit = method === "GET" && headers.get("sec-fetch-dest") === "document";
  return site === null || site === "same-origin" || site === "none" || (site === "cross-site" && isVisit);
}

/** The ports that are private. One stays so when its URL is revoked, since a face's own host may still reach it. */
export class PrivatePorts {
  /** What each port's links and cookies are signed with, beside the sandbox's key. */
  readonly #salts: Collection<string>;

  constructor(
    private readonly records: RecordView,
    private readonly tokens: Tokens,
    private readonly clock: Clock,
  ) {
    this.#salts = new Collection(records, "private");
  }

  has(port: number): boolean {
    return this.#salts.get(String(port)) !== undefined;
  }

  checkRoom(port: number): void {
    if (this.has(port) || this.#salts.size < LIMITS.exposedPorts) return;
    const message = `At most ${LIMITS.exposedPorts} ports can be private. Expose some again with access "link".`;
    throw new SandloftError("LIMIT_EXCEEDED", message);
  }

  /** With no `access`, it stays as it is. */
  set(port: number, access: "link" | "private" | undefined): void {
    if (access === "link" && this.has(port)) this.#salts.delete(String(port));
    if (access !== "private" || this.has(port)) return;
    this.checkRoom(port);
    this.#salts.set(String(port), randomName(26));
  }

  revoke(port: number): void {
    this.#require(port);
    this.#salts.set(String(port), randomName(26));
  }

  /** The value of a link's parameter. With `sessionMs`, the cookie lasts that long from the link's use, until `latest` at most. */
  mint(port: number, expires: number, sessionMs: number, latest: number): string {
    this.#require(port);
    return this.#signed("link", port, [expires, sessionMs, Math.min(latest, expires + sessionMs)]);
  }

  /**
   * Takes our credentials out of a request, whichever port it is for. It throws unless the request may go on, and gives
   * a reply if it came with a link. Call it before any header is rewritten.
   */
  admit(port: number, request: Request): Response | undefined {
    const { token, cookie } = this.#takeCredentials(request.headers);
    const url = new URL(request.url);
    const link = url.searchParams.get(LINK_PARAMETER);
    if (!this.has(port)) return undefined;
    const hasCookie = this.#read("cookie", port, cookie) !== undefined;
    if (link !== null) return this.#exchange(port, link, hasCookie, request);
    if (token !== undefined) return void this.#checkToken(token);
    if (!hasCookie)
      throw locked(
        cookie
          ? "your link has expired or was revoked"
          : 'needs a link from its owner, or a token with the scope "ports"',
      );
    if (!isFromItself(request))
      throw new SandloftError("FORBIDDEN", "This preview is private, and no other page may use it.");
    return undefined;
  }

  #takeCredentials(headers: Headers): { token?: string; cookie?: string } {
    const bearer = bearerOf({ headers });
    const claims = bearer ? claimsOf(bearer) : undefined;
    // Any other is for the app, which may itself call a Sandloft.
    const isOurs = claims?.id === this.records.id && claims.tenant === this.records.stored?.tenant;
    const token = headers.get(PREVIEW_TOKEN_HEADER) ?? (isOurs ? bearer : undefined);
    if (isOurs) headers.delete("authorization");
    headers.delete(PREVIEW_TOKEN_HEADER);

    const all = headers.get("cookie") ?? "";
    if (!all.includes(COOKIE)) return { token };
    const others = all.split(/; */).filter((pair) => !pair.startsWith(`${COOKIE}=`));
    if (others.length > 0) headers.set("cookie", others.join("; "));
    else headers.delete("cookie");
    return { token, cookie: parse(all, COOKIE)[COOKIE] };
  }

  #checkToken(token: string): void {
    try {
      if (this.tokens.verify(token).scopes.includes("ports")) return;
    } catch {
      // A visitor is not told why.
    }
    throw locked('the token is not a valid one of its sandbox\'s, with the scope "ports"');
  }

  /** A browser that is already in may come by an old link, as from its history. */
  #exchange(port: number, link: string, hasCookie: boolean, request: Request): Response {
    const [expires, sessionMs, latest = 0] = (request.method === "GET" && this.#read("link", port, link)) || [];
    if (expires === undefined && !(hasCookie && isFromItself(request)))
      throw locked("this link has expired or was revoked");
    const { origin, pathname, search } = new URL(request.url);
    const rest = search
      .slice(1)
      .split("&")
      .filter((pair) => !new URLSearchParams(pair).has(LINK_PARAMETER));
    const address = pathname + (rest.length > 0 ? `?${rest.join("&")}` : "");
    // A path that begins "//" would otherwise name another host.
    const location = address.startsWith("//") ? origin + address : address;
    const headers = new Headers({ "cache-control": "no-store", "referrer-policy": "no-referrer" });
    if (expires !== undefined) {
      const until = sessionMs ? Math.min(this.clock.now() + sessionMs, latest) : expires;
      const maxAge = Math.min(Math.ceil((until - this.clock.now()) / 1000), LONGEST_COOKIE_SECONDS);
      const manner = { path: "/", secure: true, httpOnly: true, sameSite: "None", partitioned: true, maxAge } as const;
      headers.set("set-cookie", serialize(COOKIE, this.#signed("cookie", port, [until]), manner));
    }
    // After a redirect, the request would still be from the page that embeds this one. After a page of ours, it is our own.
    if (!isFromItself(request)) return forwardingPage(location, headers);
    headers.set("location", location);
    return new Response(null, { status: 302, headers });
  }

  #signed(kind: "link" | "cookie", port: number, numbers: number[]): string {
    const text = numbers.map(Math.round).join(".");
    return `${text}.${this.tokens.sign(`${kind} ${port} ${this.#salts.get(String(port))} ${text}`)}`;
  }

  /** The numbers that were signed, of which the first is when it expires. */
  #read(kind: "link" | "cookie", port: number, value = ""): number[] | undefined {
    const numbers = value.slice(0, 200).split(".").slice(0, -1).map(Number);
    const isGood = secretsEqual(value, this.#signed(kind, port, numbers)) && (numbers[0] ?? 0) > this.clock.now();
    return isGood ? numbers : undefined;
  }

  #require(port: number): void {
    if (this.has(port)) return;
    throw new SandloftError("PORT_NOT_PRIVATE", `Port ${port} is not private. Expose it with access "private" first.`);
  }
}
