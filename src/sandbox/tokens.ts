import { createHmac } from "node:crypto";
import { randomName, secretsEqual } from "../protocol/bytes.ts";
import { SandloftError } from "../protocol/errors.ts";
import type { E2bSandbox } from "../protocol/fleet.ts";
import type { Operations } from "../protocol/operations.ts";
import { type Claims, claimsOf, SCOPES, type Scope, TOKEN_PREFIX } from "../protocol/tokens.ts";
import type { Records } from "./record.ts";

/** What each scope allows. An operation that is in none needs the API key. */
const ALLOWED: Record<Claims["scopes"][number], (keyof Operations)[]> = {
  read: [
    ...(["info", "events", "usage", "metrics", "egressLog", "listCheckpoints", "diff", "listContexts"] as const),
    ...(["readFile", "stat", "listDirectory", "readArchive", "watch", "checkChanges"] as const),
    ...(["createWatcher", "pollWatcher", "deleteWatcher"] as const),
    ...(["listSessions", "listProcesses", "getProcess", "processLogs", "waitForProcess"] as const),
  ],
  write: [
    ...(["writeFile", "deleteFile", "makeDirectory", "move", "writeArchive", "save", "sleep", "wake"] as const),
    ...(["createCheckpoint", "deleteCheckpoint", "restoreCheckpoint", "refreshVolume"] as const),
  ],
  exec: [
    ...(["exec", "cancelExec", "createSession", "updateSession", "deleteSession", "terminal", "gitClone"] as const),
    ...(["startProcess", "killProcess", "killAllProcesses", "forgetProcesses", "writeStdin", "resizeProcess"] as const),
    ...(["listProcesses", "getProcess", "processLogs", "waitForProcess"] as const),
    ...(["runCode", "createContext", "listContexts", "restartContext", "deleteContext"] as const),
  ],
  ports: ["exposePort", "listPorts", "unexposePort", "tunnel"],
  // E2B's SDKs send only the traffic token with these. It is shown to a sandbox's visitors, so it must run no code.
  traffic: ["createContext", "listContexts", "restartContext", "deleteContext"],
};
/** A service both runs a command and publishes a port. */
const NEEDS_BOTH: string[] = ["startService", "listServices", "deleteService"] satisfies (keyof Operations)[];

export function requireScope({ scopes }: Claims, operation: string): void {
  const giving = (Object.keys(ALLOWED) as Scope[]).filter((scope) => (ALLOWED[scope] as string[]).includes(operation));
  const both = NEEDS_BOTH.includes(operation);
  if (both ? scopes.includes("exec") && scopes.includes("ports") : giving.some((scope) => scopes.includes(scope)))
    return;
  const needs = both ? 'the scopes "exec" and "ports"' : giving[0] ? `the scope "${giving[0]}"` : "the API key";
  throw new SandloftError("FORBIDDEN", `This token cannot do that: ${operation} needs ${needs}.`);
}

/** Tokens are signed with a key that is made with the sandbox and deleted with it, so none is stored. */
export class Tokens {
  constructor(private readonly records: Records) {}

  mint(claims: Omit<Claims, "id">): string {
    const body = TOKEN_PREFIX + Buffer.from(JSON.stringify({ id: this.records.id, ...claims })).toString("base64url");
    return `${body}.${this.#sign(body)}`;
  }

  /** An E2B sandbox's two tokens. They never expire, and are the same each time that they are asked for. */
  get forE2b(): Pick<E2bSandbox, "token" | "trafficToken"> {
    return { token: this.mint({ scopes: [...SCOPES] }), trafficToken: this.mint({ scopes: ["traffic"] }) };
  }

  revokeAll(): void {
    this.records.update({ signingKey: randomName(52) });
  }

  /** A sandbox that is gone and a token that is forged look the same. */
  verify(token: string): Claims {
    const [body = "", signature = "", ...rest] = token.split(".");
    const genuine = this.records.live?.signingKey && rest.length === 0 && secretsEqual(signature, this.#sign(body));
    const claims = genuine && claimsOf(token);
    if (!claims) throw new SandloftError("UNAUTHORIZED", "The token is not one of this sandbox's, or was revoked.");
    if (claims.expires === undefined || claims.expires > Date.now()) return claims;
    throw new SandloftError("UNAUTHORIZED", `The token expired at ${new Date(claims.expires).toISOString()}.`);
  }

  #sign(body: string): string {
    if (!this.records.stored?.signingKey) this.revokeAll();
    return createHmac("sha256", this.records.stored?.signingKey ?? "")
      .update(body)
      .digest("base64url");
  }
}
