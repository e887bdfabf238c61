import type { SettingsPatch } from "../protocol/settings.ts";
import type { Prices } from "../protocol/usage.ts";

/** What the operator has set for the whole deployment. */
export interface FleetConfig {
  prices: Prices;
  maxRunning: number;
  monthlyBudgetUsd: number | undefined;
  webhook: { url: string; secret: string } | undefined;
  /** For how long the audit trail is kept. Without it, none is. */
  auditDays?: number;
  pool: { size: number; idleMs: number; settings: SettingsPatch };
}

export interface Config {
  /** Throws MISCONFIGURED, with the variable's name, while one is wrong. That stops starts, and nothing else. */
  readonly fleet: FleetConfig;
  readonly previewHostname: string | undefined;
  /** The first seals secrets. The others still open them, so that a key can be replaced. There may be none. */
  readonly secretsKeys: string[];
  /** The R2 bindings that a sandbox may mount. */
  readonly mountable: string[];
}
