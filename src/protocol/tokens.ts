import * as z from "zod";
import { duration } from "./duration.ts";
import { SandloftError } from "./errors.ts";
import { nothing, timestamp } from "./fields.ts";
import { idProblem } from "./ids.ts";
import type { KeyScope, SandboxOperation, Scope } from "./operation.ts";
import { SCOPES } from "./operation.ts";
import { tenantId } from "./tenancy.ts";

/** `slt_<claims>.<signature>`, both in base64url. No API key begins so. */
export const TOKEN_PREFIX = "slt_";

/** The one scope of a token that is shown to a sandbox's visitors. Tokens in use spell it so. */
export const VISITOR_SCOPE = "traffic";

export interface Claims {
  id: string;
  tenant?: string;
  scopes: (Scope | typeof VISITOR_SCOPE)[];
  /** In ms since the epoch. Absent only in the tokens that a face hands out with a sandbox. */
  expires?: number;
}

/** Who asks for an operation. The Worker says so, and a client cannot. */
export interface Caller {
  /** A sandbox token, for the object to check. Without one, the caller has shown the API key. */
  token?: string;
  /** The call is this face's, and is only for a sandbox that it made. It is never answered from a sleeper's store. */
  face?: string;
  /** The face's client named no user, so the `user` of the input is only the usual one. */
  unnamedUser?: boolean;
  /** Whose namespace the call is in. Without it, the operator's. */
  tenant?: string;
  /** Present for a tenant's key, and absent for the operator's, which can do everything. */
  scopes?: KeyScope[];
  /** When that key expires. No token that it makes lasts longer. */
  expires?: number;
  /** For the audit trail. */
  keyId?: string;
  requestId?: string;
}

/** Throws unless a tenant's key has these scopes. */
export function requireKeyScopes({ scopes }: Caller, what: string, ...needed: KeyScope[]): void {
  const missing = scopes && needed.find((scope) => !scopes.includes(scope));
  if (missing) throw new SandloftError("FORBIDDEN", `This key cannot do that: ${what} needs the scope "${missing}".`);
}

export function requireOperator({ scopes }: Caller): void {
  if (scopes) throw new SandloftError("FORBIDDEN", "This needs the operator's key, not a tenant's.");
}

export function bearerOf({ headers }: Pick<Request, "headers">): string | undefined {
  return /^Bearer +(.+)$/i.exec(headers.get("authorization") ?? "")?.[1];
}

/** What a token says of itself. Only its sandbox can tell whether that is true. */
export function claimsOf(token: string): Claims | undefined {
  try {
    const text = token.slice(TOKEN_PREFIX.length).split(".")[0] ?? "";
    const claims = JSON.parse(new TextDecoder().decode(Uint8Array.fromBase64(text, { alphabet: "base64url" })));
    const hasTenant = claims.tenant === undefined || tenantId.safeParse(claims.tenant).success;
    return token.startsWith(TOKEN_PREFIX) && !idProblem(claims.id) && hasTenant ? claims : undefined;
  } catch {
    return undefined;
  }
}

export const tokenOperations = {
  createToken: {
    method: "POST",
    path: "/tokens",
    scope: "key",
    summary: "Make a token that is good for this sandbox alone, and safe to give to a browser.",
    input: z.strictObject({
      scopes: z
        .array(z.enum(SCOPES))
        .min(1)
        .max(SCOPES.length)
        .optional()
        .describe("Unless set, all four, or as many as the key has."),
      expiresIn: duration().optional().describe('"1h" unless set.'),
    }),
    output: z.object({
      id: z.string().describe("As the audit trail names it."),
      token: z.string(),
      scopes: z.array(z.enum(SCOPES)),
      expiresAt: timestamp,
    }),
    status: 201,
  },
  revokeTokens: {
    method: "DELETE",
    path: "/tokens",
    scope: "key",
    summary: "Revoke all of this sandbox's tokens.",
    input: nothing,
  },
} as const satisfies Record<string, SandboxOperation>;
