import type { Env } from "../protocol/fields.ts";
import type { SettingsPatch } from "../protocol/settings.ts";
import type { Caller } from "../protocol/tokens.ts";
import type { Routing } from "./machine.ts";

export interface StartOptions {
  enableInternet: boolean;
  entrypoint?: string[];
  /** The container's own variables, beneath the `env` setting. */
  env: Record<string, string>;
  /** How long the platform may take to give an instance, and then the agent to answer. */
  instanceTimeoutMs: number;
  agentTimeoutMs: number;
  /** The longest pause between two tries. */
  pollMs: number;
}

export interface StopParams {
  exitCode: number;
  reason: "exit" | "runtime_signal";
}

/** What a face keeps with a sandbox that was made through it. Only that face reads `facts`. */
export interface FaceSlot {
  name: string;
  facts: unknown;
}

/** The tokens that a face hands out with a sandbox. They never expire, and are the same each time. */
export interface LastingTokens {
  owner: string;
  visitor: string;
}

/** The part of a face that runs in the object, for the sandboxes that were made through it. */
export interface Facet {
  /** Variables for every command, beneath the `env` setting. */
  env(facts: unknown, sandboxId: string): Env;
  /** What the face's listings filter by. */
  group(facts: unknown): string;
  /** The input of one of the face's own calls, with what only the facts can supply. */
  complete(facts: unknown, operation: string, input: object, caller: Caller): object;
  /** A visitor's request to a port that has no preview token, as the app is to get it. Throws to refuse it. */
  admit(facts: unknown, tokens: LastingTokens, port: number, request: Request): Request;
}

/** What the core asks of the class that it lives in. The `on…` hooks run outside its lock, and may call back. */
export interface Host {
  /** The same object for as long as the values are the same. */
  defaults(): SettingsPatch;
  /** Throws if the class asks for something that a new sandbox could not honour. */
  checkClass(): void;
  startOptions(): StartOptions;
  /** Nothing unless the class has outbound handlers or host lists. */
  routing(): Routing | undefined;
  facets: Record<string, Facet>;
  /** False if `onStart` would do nothing, which saves a start from recording that it has run. */
  hasOnStart(): boolean;
  /** Runs again, before the next call, if it throws or its instance is evicted. */
  onStart(): Promise<void>;
  /** A failure of these is logged, and fails nothing. */
  onStop(params: StopParams): Promise<void>;
  onError(error: unknown): Promise<void>;
  /** The idle time is up. The sandbox sleeps only if this has it do so. */
  onIdle(): Promise<void>;
  /** The host's own deadline on the shared alarm. */
  nextAlarm(): number | undefined;
  onAlarm(): void;
}
