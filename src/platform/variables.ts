// The Worker's variables that shape a deployment. A wrong one is an error that names it, never a silent default.
import * as z from "zod";
import { duration } from "../protocol/duration.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import type { RegistryStub } from "../protocol/fleet.ts";
import { validate } from "../protocol/operation.ts";
import { settingsPatch } from "../protocol/settings.ts";
import { LIST_PRICES, priceOverrides } from "../protocol/usage.ts";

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
    WARM_POOL_SIZE: parsed(z.int().min(0).max(100)).default(0),
    WARM_POOL_IDLE: parsed(duration()).default("10m"),
    WARM_POOL_SETTINGS: parsed(settingsPatch.pick({ image: true, size: true, network: true })).default({}),
  })
  .refine(
    (all) => !all.SANDLOFT_WEBHOOK_URL || all.SANDLOFT_WEBHOOK_SECRET,
    "SANDLOFT_WEBHOOK_URL needs SANDLOFT_WEBHOOK_SECRET, to sign with",
  );
export type Variables = z.output<typeof variables>;

const known = new WeakMap<object, Variables>();

export function variablesOf(env: unknown): Variables {
  const all: Record<string, unknown> = Object(env);
  try {
    if (!known.has(all)) {
      const set = Object.keys(variables.shape).filter((name) => all[name] !== "");
      const found = validate(variables, Object.fromEntries(set.map((name) => [name, all[name]])));
      const fleetOnly = set.find((name) => all[name] !== undefined && name !== "SANDLOFT_PRICES");
      if (fleetOnly && !all.Registry) throw new Error(`${fleetOnly} needs the Registry binding.`);
      known.set(all, found);
    }
    return known.get(all) as Variables;
  } catch (error) {
    throw new SandloftError("MISCONFIGURED", `A variable of the Worker is wrong. ${messageOf(error)}`);
  }
}

/** Nothing where only Sandbox is bound. A stub breaks with its object, so each use takes a new one. */
export function registryOf(env: unknown): RegistryStub | undefined {
  return Object(env).Registry?.getByName("registry");
}
