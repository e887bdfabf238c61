import type { Routing } from "../egress/proxy.ts";
import type { SettingsPatch } from "../protocol/settings.ts";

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

/** What the core asks of the class that it lives in. The `on…` hooks run outside its lock, and may call back. */
export interface Host {
  defaults(): SettingsPatch;
  startOptions(): StartOptions;
  /** Nothing unless the class has outbound handlers or host lists. */
  routing(): Routing | undefined;
  onStart(): Promise<void>;
  onStop(params: StopParams): Promise<void>;
  onError(error: unknown): Promise<void>;
  /** The idle time is up. The sandbox sleeps only if this has it do so. */
  onIdle(): Promise<void>;
  /** The host's own deadline on the shared alarm. */
  nextAlarm(): number | undefined;
  onAlarm(): void;
}
