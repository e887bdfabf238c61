// The Worker's variables that shape a deployment. A wrong one is an error that names it, never a silent default.

import * as z from "zod";
import type { Config, FleetConfig } from "../contracts/config.ts";
import { duration, toMs } from "../protocol/duration.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import { validate } from "../protocol/operation.ts";
import { settingsPatch } from "../protocol/settings.ts";
import { LIST_PRICES, priceOverrides } from "../protocol/usage.ts";
import type { Bindings } from "./namespace.ts";
import { bindingsOf } from "./namespace.ts";

/** wrangler.toml gives numbers and tables as they are, and a secret or `--var` gives text. */
function parsed<S extends z.ZodType>(schema: S): z.ZodType<z.output<S>> {
  return z.preprocess((value) => {
    try {
      return typeof value === "string" ? JSON.parse(value) : value;
    } catch {
      return value;
    }
  }, schema);
}

const variables = z
  .object({
    SANDLOFT_MAX_RUNNING: parsed(z.int().min(1)).default(20),
    SANDLOFT_MONTHLY_BUDGET_USD: parsed(z.number().min(0)).optional(),
    SANDLOFT_PRICES: parsed(priceOverrides)
      .optional()
      .transform((overrides) => ({ ...LIST_PRICES, ...overrides })),
    SANDLOFT_WEBHOOK_URL: z.url({ protocol: /^https?$/ }).optional(),
    SANDLOFT_WEBHOOK_SECRET: z.string().optional(),
    SANDLOFT_AUDIT_DAYS: parsed(z.int().min(0).max(3650)).default(90),
    WARM_POOL_SIZE: parsed(z.int().min(0).max(100)).default(0),
    WARM_POOL_IDLE: parsed(duration()).default("10m"),
    WARM_POOL_SETTINGS: parsed(settingsPatch.pick({ image: true, size: true, network: true })).default({}),
  })
  .refine(
    (all) => !all.SANDLOFT_WEBHOOK_URL || all.SANDLOFT_WEBHOOK_SECRET,
    "SANDLOFT_WEBHOOK_URL needs SANDLOFT_WEBHOOK_SECRET, to sign with",
  );

/** The names that Cloudflare's bridge has for two of them. There, 0 stands for none. */
function withBridgeNames(env: Bindings): Bindings {
  const [size, most] = [env.WARM_POOL_TARGET, env.WARM_POOL_MAX_INSTANCES].map((value) => Number(value) || undefined);
  return env.Registry ? { WARM_POOL_SIZE: size, SANDLOFT_MAX_RUNNING: most, ...env } : env;
}

function fleetConfigOf(env: Bindings): FleetConfig {
  try {
    const set = Object.keys(variables.shape).filter((name) => env[name] !== "");
    const all = validate(variables, Object.fromEntries(set.map((name) => [name, env[name]])));
    const fleetOnly = set.find(
      (name) => env[name] !== undefined && !["SANDLOFT_PRICES", "SANDLOFT_AUDIT_DAYS"].includes(name),
    );
    if (fleetOnly && !env.Registry) throw new Error(`${fleetOnly} needs the Registry binding.`);
    const { SANDLOFT_WEBHOOK_URL: url, SANDLOFT_WEBHOOK_SECRET: secret = "" } = all;
    return {
      prices: all.SANDLOFT_PRICES,
      maxRunning: all.SANDLOFT_MAX_RUNNING,
      monthlyBudgetUsd: all.SANDLOFT_MONTHLY_BUDGET_USD,
      webhook: url === undefined ? undefined : { url, secret },
      auditDays: all.SANDLOFT_AUDIT_DAYS || undefined,
      pool: { size: all.WARM_POOL_SIZE, idleMs: toMs(all.WARM_POOL_IDLE), settings: all.WARM_POOL_SETTINGS },
    };
  } catch (error) {
    throw new SandloftError("MISCONFIGURED", `A variable of the Worker is wrong. ${messageOf(error)}`);
  }
}

/** The items of a variable that lists several, with commas between. */
export function listIn(variable: unknown): string[] {
  return String(variable ?? "")
    .split(",")
    .flatMap((item) => item.trim() || []);
}

const known = new WeakMap<Bindings, Config>();

export function configOf(given: unknown): Config {
  const env = bindingsOf(given);
  let fleet: FleetConfig | undefined;
  const config = known.get(env) ?? {
    get fleet() {
      fleet ??= fleetConfigOf(withBridgeNames(env));
      return fleet;
    },
    previewHostname: typeof env.PREVIEW_HOSTNAME === "string" ? env.PREVIEW_HOSTNAME : undefined,
    secretsKeys: listIn(env.SANDLOFT_SECRETS_KEY),
    get mountable() {
      // That one holds every sandbox's files.
      return Object.keys(env).filter(
        (name) => name !== "SANDLOFT_BUCKET" && Object(env[name]).constructor?.name === "R2Bucket",
      );
    },
  };
  known.set(env, config);
  return config;
}
