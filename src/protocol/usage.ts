// What a sandbox consumes, and what that costs. The object and the Registry keep quantities, and price them when asked.

import * as z from "zod";
import { nothing, numeric, timestamp } from "./fields.ts";
import type { SandboxOperation } from "./operation.ts";
import type { Settings } from "./settings.ts";

export const INSTANCES: Record<Settings["size"], { vcpu: number; memoryGiB: number; diskGB: number }> = {
  lite: { vcpu: 1 / 16, memoryGiB: 0.25, diskGB: 2 },
  basic: { vcpu: 1 / 4, memoryGiB: 1, diskGB: 4 },
  "standard-1": { vcpu: 1 / 2, memoryGiB: 4, diskGB: 8 },
  "standard-2": { vcpu: 1, memoryGiB: 6, diskGB: 12 },
  "standard-3": { vcpu: 2, memoryGiB: 8, diskGB: 16 },
  "standard-4": { vcpu: 4, memoryGiB: 12, diskGB: 20 },
};

/** Cloudflare's list prices of December 2026, in US dollars for one unit. */
const ITEMS = {
  cpu: { unit: "vCPU-seconds", price: 0.00002 },
  memory: { unit: "GiB-seconds", price: 0.0000025 },
  disk: { unit: "GB-seconds", price: 0.00000007 },
  object: { unit: "GB-seconds", price: 12.5e-6 },
  storage: { unit: "GB-months", price: 0.2 },
  bucket: { unit: "GB-months", price: 0.015 },
};
export type Item = keyof typeof ITEMS;
const ITEM_NAMES = Object.keys(ITEMS) as Item[];
export type Prices = Record<Item, number>;

export const priceOverrides = z.partialRecord(z.enum(ITEM_NAMES), z.number().min(0));
export const LIST_PRICES = Object.fromEntries(ITEM_NAMES.map((name) => [name, ITEMS[name].price])) as Prices;

/** Amounts of each item, and the seconds for which a container ran. */
export type Quantities = Record<Item | "running", number>;
export const QUANTITY_NAMES = [...ITEM_NAMES, "running"] as const;
export const NOTHING: Quantities = { cpu: 0, memory: 0, disk: 0, object: 0, storage: 0, bucket: 0, running: 0 };

const MONTH_SECONDS = 30 * 86_400;

const billedBytes = z.object({
  objectBytes: z.int().describe("What is in its own object, priced as `storage`."),
  bucketBytes: z.int().describe("The packs that it is the oldest holder of, priced as `bucket`."),
});
export type BilledBytes = z.infer<typeof billedBytes>;

/** What one second of keeping that much adds. */
export function storageRate({ objectBytes, bucketBytes }: BilledBytes): Quantities {
  return { ...NOTHING, storage: objectBytes / 1e9 / MONTH_SECONDS, bucket: bucketBytes / 1e9 / MONTH_SECONDS };
}

/** `a` and `times` × `b`. What release 0.1.0 stored or sent has no `bucket`. */
export function plus(a: Quantities, b: Quantities, times = 1): Quantities {
  return Object.fromEntries(
    QUANTITY_NAMES.map((name) => [name, (a[name] ?? 0) + (b[name] ?? 0) * times]),
  ) as Quantities;
}

export function costOf(quantities: Quantities, prices: Prices): number {
  return ITEM_NAMES.reduce((sum, name) => sum + quantities[name] * prices[name], 0);
}

const ESTIMATE =
  "An estimate. It leaves out the plan's fee and its included allowances, requests, rows read and written, egress, logs and snapshots.";

const item = z.object({ quantity: z.number(), unit: z.string(), priceUsd: z.number(), costUsd: z.number() });
const totals = z.object({ costUsd: z.number(), runningSeconds: z.number(), cpuSeconds: z.number() });
export type Totals = z.infer<typeof totals>;
const bill = totals.extend({ items: z.record(z.enum(ITEM_NAMES), item), note: z.string() });
export type Bill = z.infer<typeof bill>;

export function totalsOf(quantities: Quantities, prices: Prices): Totals {
  return { costUsd: costOf(quantities, prices), runningSeconds: quantities.running, cpuSeconds: quantities.cpu };
}

export function billOf(quantities: Quantities, prices: Prices): Bill {
  const items = ITEM_NAMES.map((name) => {
    const [quantity, priceUsd] = [quantities[name], prices[name]];
    return [name, { quantity, unit: ITEMS[name].unit, priceUsd, costUsd: quantity * priceUsd }];
  });
  return { ...totalsOf(quantities, prices), items: Object.fromEntries(items), note: ESTIMATE };
}

const sandboxUsage = bill.extend({ storedBytes: z.int(), ...billedBytes.shape, budgetUsd: z.number().nullable() });
export type SandboxUsage = z.infer<typeof sandboxUsage>;

const amount = z.number().min(0);
export const sample = z.object({
  at: timestamp,
  cpuSeconds: amount.describe("Since the container started."),
  cpuPercent: amount.describe("Of one core, since the sample before."),
  memoryBytes: amount,
  cacheBytes: amount,
  diskBytes: amount,
});
export type Sample = z.infer<typeof sample>;

const metrics = z.object({
  vcpu: z.number(),
  memoryTotalBytes: z.number(),
  diskTotalBytes: z.number(),
  samples: z.array(sample.extend({ costUsd: z.number() })).describe("Oldest first. None while the sandbox sleeps."),
});
export type Metrics = z.infer<typeof metrics>;

export const usageOperations = {
  usage: {
    method: "GET",
    path: "/usage",
    scope: "read",
    summary: "What the sandbox has used and cost since it was created, item by item. Wakes nothing.",
    input: nothing,
    output: sandboxUsage,
  },
  metrics: {
    method: "GET",
    path: "/metrics",
    scope: "read",
    summary: "CPU, memory and disk, every 5 s for the last hour of this container. Wakes nothing.",
    input: z.strictObject({ last: numeric(z.int().min(1)).optional().describe("Only so many of the latest samples.") }),
    output: metrics,
  },
} as const satisfies Record<string, SandboxOperation>;

export const fleetUsage = bill.extend({
  from: z.string(),
  to: z.string(),
  days: z.array(totals.extend({ day: z.string() })),
  labels: z.array(totals.extend({ key: z.string(), value: z.string() })).describe("The 1,000 dearest."),
  month: z.object({ costUsd: z.number(), budgetUsd: z.number().nullable() }).describe("This calendar month, in UTC."),
});
export type FleetUsage = z.infer<typeof fleetUsage>;
