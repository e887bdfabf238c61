import * as z from "zod";
import type { Bindings } from "../../cloudflare/namespace.ts";
import type { StartOptions } from "../../contracts/host.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { storageName } from "../../protocol/fields.ts";
import { validate } from "../../protocol/operation.ts";
import { settingsPatch } from "../../protocol/settings.ts";
import { tenantId } from "../../protocol/tenancy.ts";
import { translate } from "./translate.ts";
import type { ContainerTimeouts, SandboxOptions } from "./types.ts";

const TIMEOUTS = {
  instanceGetTimeoutMS: { least: 5000, most: 300_000, usual: 30_000, variable: "SANDBOX_INSTANCE_TIMEOUT_MS" },
  portReadyTimeoutMS: { least: 10_000, most: 600_000, usual: 90_000, variable: "SANDBOX_PORT_TIMEOUT_MS" },
  waitIntervalMS: { least: 100, most: 5000, usual: 300, variable: "SANDBOX_POLL_INTERVAL_MS" },
};

const sandboxOptions = settingsPatch.extend({
  tenant: tenantId.optional(),
  normalizeId: z.boolean().optional(),
  enableDefaultSession: z.boolean().optional(),
  transport: z.enum(["http", "websocket", "rpc"]).optional(),
  from: storageName.optional(),
  filesOnly: z.boolean().optional(),
  containerTimeouts: z
    .strictObject(
      Object.fromEntries(
        Object.entries(TIMEOUTS).map(([name, { least, most }]) => [name, z.number().min(least).max(most).optional()]),
      ),
    )
    .optional(),
});

/** The part of the options that belongs to the sandbox, not to a handle. */
export type StoredOptions = Omit<SandboxOptions, "tenant" | "normalizeId" | "enableDefaultSession" | "transport">;

export function storedOptions(options: SandboxOptions): StoredOptions {
  try {
    const {
      tenant: _tenant,
      normalizeId: _id,
      enableDefaultSession: _session,
      transport: _transport,
      ...stored
    } = validate(sandboxOptions, options);
    return Object.fromEntries(Object.entries(stored).filter(([, value]) => value !== undefined));
  } catch (error) {
    throw error instanceof SandloftError ? translate(error) : error;
  }
}

/** What was set, or else the Worker's variable, or else the default. */
export function timeoutsOf(
  set: ContainerTimeouts | undefined,
  env: Bindings,
): Pick<StartOptions, "instanceTimeoutMs" | "agentTimeoutMs" | "pollMs"> {
  const value = (name: keyof ContainerTimeouts): number => {
    const { least, most, usual, variable } = TIMEOUTS[name];
    const given = Number(set?.[name] ?? env[variable] ?? usual);
    if (given >= least && given <= most) return given;
    throw new SandloftError("VALIDATION_FAILED", `${variable} must be a number from ${least} to ${most}.`);
  };
  return {
    instanceTimeoutMs: value("instanceGetTimeoutMS"),
    agentTimeoutMs: value("portReadyTimeoutMS"),
    pollMs: value("waitIntervalMS"),
  };
}
