import * as z from "zod";
import { duration } from "./duration.ts";
import { nothing, timestamp } from "./fields.ts";
import type { Operation } from "./operation.ts";

export const SCOPES = ["read", "write", "exec", "ports"] as const;
export type Scope = (typeof SCOPES)[number];

/** `slt_<claims>.<signature>`, both in base64url. No API key begins so. */
export const TOKEN_PREFIX = "slt_";

export interface Claims {
  id: string;
  scopes: (Scope | "traffic")[];
  /** In ms since the epoch. Absent only in an E2B sandbox's own token. */
  expires?: number;
}

/** What a token says of itself. Only its sandbox can tell whether that is true. */
export function claimsOf(token: string): Claims | undefined {
  try {
    const text = token.slice(TOKEN_PREFIX.length).split(".")[0] ?? "";
    const claims = JSON.parse(new TextDecoder().decode(Uint8Array.fromBase64(text, { alphabet: "base64url" })));
    return token.startsWith(TOKEN_PREFIX) && typeof claims.id === "string" ? claims : undefined;
  } catch {
    return undefined;
  }
}

export const tokenOperations = {
  createToken: {
    method: "POST",
    path: "/tokens",
    summary: "Make a token that is good for this sandbox alone, and safe to give to a browser.",
    input: z.strictObject({
      scopes: z.array(z.enum(SCOPES)).min(1).max(SCOPES.length).optional().describe("All four unless set."),
      expiresIn: duration().optional().describe('"1h" unless set.'),
    }),
    output: z.object({ token: z.string(), scopes: z.array(z.enum(SCOPES)), expiresAt: timestamp }),
    status: 201,
  },
  revokeTokens: { method: "DELETE", path: "/tokens", summary: "Revoke all of this sandbox's tokens.", input: nothing },
} as const satisfies Record<string, Operation>;
