import { createHmac } from "node:crypto";
import { hashOfKey } from "../../catalog/key.ts";
import type { Clock } from "../../contracts/clock.ts";
import type { LastingTokens } from "../../contracts/host.ts";
import { randomName, secretsEqual } from "../../protocol/bytes.ts";
import type { Duration } from "../../protocol/duration.ts";
import { toMs } from "../../protocol/duration.ts";
import { SandloftError } from "../../protocol/errors.ts";
import type { Access, SandboxOperation, Scope } from "../../protocol/operation.ts";
import { SCOPES } from "../../protocol/operation.ts";
import { iso } from "../../protocol/time.ts";
import type { Caller, Claims } from "../../protocol/tokens.ts";
import { claimsOf, requireKeyScopes, TOKEN_PREFIX, VISITOR_SCOPE } from "../../protocol/tokens.ts";
import type { RecordView, Writer } from "./records.ts";
import { notFound } from "./records.ts";

function allows(access: Access, scopes: Claims["scopes"]): boolean {
  if (typeof access === "string") return access !== "key" && scopes.includes(access);
  const has = (scope: Scope): boolean => scopes.includes(scope);
  return "any" in access ? access.any.some(has) : access.all.every(has);
}

function describe(access: Access): string {
  if (typeof access === "string") return access === "key" ? "the API key" : `the scope "${access}"`;
  return "any" in access ? `the scope "${access.any.join('" or "')}"` : `the scopes "${access.all.join('" and "')}"`;
}

/** The same for a tenant's key, whose "manage" stands for what no token can do. */
export function requireKeyScope(caller: Caller, name: string, { scope, download }: SandboxOperation): void {
  const { scopes } = caller;
  if (scope === "key") requireKeyScopes(caller, name, "manage", ...(download ? (["read"] as const) : []));
  else if (
    scopes &&
    !allows(
      scope,
      scopes.filter((each) => each !== "manage"),
    )
  )
    throw new SandloftError("FORBIDDEN", `This key cannot do that: ${name} needs ${describe(scope)}.`);
}

/** What the audit trail calls a token. It tells nothing of the token. */
export function idOfToken(token: string): string {
  return `tok_${hashOfKey(token).slice(0, 16)}`;
}

export function isVisitor(claims: Claims | undefined): boolean {
  return claims?.scopes.includes(VISITOR_SCOPE) ?? false;
}

/** `onOwnFace`: the call came through the face that made the sandbox, which is the only one that serves visitors. */
export function requireScope(claims: Claims, name: string, operation: SandboxOperation, onOwnFace: boolean): void {
  if (isVisitor(claims) ? operation.visitors && onOwnFace : allows(operation.scope, claims.scopes)) return;
  throw new SandloftError("FORBIDDEN", `This token cannot do that: ${name} needs ${describe(operation.scope)}.`);
}

/** Tokens are signed with a key that is made with the sandbox and deleted with it, so none is stored. */
export class Tokens {
  constructor(
    private readonly records: RecordView,
    private readonly write: Writer<"signingKey">,
    private readonly clock: Clock,
  ) {}

  get lasting(): LastingTokens {
    return { owner: this.#mint({ scopes: [...SCOPES] }), visitor: this.#mint({ scopes: [VISITOR_SCOPE] }) };
  }

  /** It can do no more than the key that asks for it, and lasts no longer. */
  create(
    wanted: Scope[] | undefined,
    expiresIn: Duration,
    by: Caller = {},
  ): { id: string; token: string; scopes: Scope[]; expiresAt: string } {
    const scopes = wanted ?? SCOPES.filter((scope) => by.scopes?.includes(scope) ?? true);
    requireKeyScopes(by, "such a token", ...(scopes.length > 0 ? scopes : SCOPES));
    const expires = Math.min(this.clock.now() + toMs(expiresIn), by.expires ?? Number.POSITIVE_INFINITY);
    const token = this.#mint({ scopes, expires });
    return { id: idOfToken(token), token, scopes, expiresAt: iso(expires) };
  }

  revokeAll(): void {
    this.write(randomName(52));
  }

  /** A sandbox that is gone and a token that is forged look the same. */
  verify(token: string): Claims {
    const [body = "", signature = "", ...rest] = token.split(".");
    const genuine = this.records.live && rest.length === 0 && secretsEqual(signature, this.sign(body));
    const claims = genuine && claimsOf(token);
    if (!claims) throw new SandloftError("UNAUTHORIZED", "The token is not one of this sandbox's, or was revoked.");
    if (claims.expires === undefined || claims.expires > this.clock.now()) return claims;
    throw new SandloftError("UNAUTHORIZED", `The token expired at ${iso(claims.expires)}.`);
  }

  #mint(claims: Omit<Claims, "id" | "tenant">): string {
    const body =
      TOKEN_PREFIX +
      Buffer.from(JSON.stringify({ id: this.records.id, tenant: this.records.stored?.tenant, ...claims })).toString(
        "base64url",
      );
    return `${body}.${this.sign(body)}`;
  }

  /** What is signed must not look like a token's body, which begins with `TOKEN_PREFIX`. */
  sign(body: string): string {
    const { stored, id } = this.records;
    if (!stored) throw notFound(id);
    return createHmac("sha256", stored.signingKey).update(body).digest("base64url");
  }
}
