import type { Env } from "../../protocol/fields.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import type { Done, InSession, Variables } from "./types.ts";

/** What every 0.x method needs: the SDK, and the session that the call is in. */
export interface Scope {
  api: SandboxApi;
  session: string | undefined;
}

/** Some methods take a session's ID where others take options. */
export type SessionChoice = InSession | string | null | undefined;

export function sessionOf(choice: SessionChoice, defaultSession: string): string | undefined {
  const id = typeof choice === "object" && choice !== null ? choice.sessionId : choice;
  return id === null ? undefined : (id ?? defaultSession);
}

export function now(): string {
  return new Date().toISOString();
}

export function done(): Done {
  return { success: true, timestamp: now() };
}

/** For one command, a variable with no value is skipped. */
export function definedOnly(variables: Variables | undefined): Env | undefined {
  return variables && (Object.fromEntries(Object.entries(variables).filter(([, value]) => value != null)) as Env);
}

/** For a session or a sandbox, it is unset. */
export function withUnsets(variables: Variables): Env {
  return Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, value ?? null]));
}
