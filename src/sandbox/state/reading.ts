// The meter's arithmetic. It runs with every write of the record, and so costs no write of its own.

import type { Settings } from "../../protocol/settings.ts";
import type { BilledBytes } from "../../protocol/usage.ts";
import { INSTANCES, NOTHING, plus, type Quantities, storageRate } from "../../protocol/usage.ts";

export interface Reading {
  at: number;
  total: Quantities;
  /** What has been stored since `at`: in the object, and in the bucket. */
  storedBytes: number;
  bucketBytes?: number;
  /** The instance type of the container that has run since `at`, if there is one. */
  size?: Settings["size"];
  /** The agent's last word on this container's CPU seconds, and when it gave it. */
  cpu?: { seconds: number; at: number };
  /** The total at which the sandbox left the warm pool. */
  unclaimed?: Quantities;
}

/** The platform bills an object as this large, and keeps it in memory while its container runs. */
const OBJECT_GB = 0.128;

/** What one second adds, CPU apart. */
export function rateOf({
  size,
  storedBytes,
  bucketBytes = 0,
}: Pick<Reading, "size" | "storedBytes" | "bucketBytes">): Quantities {
  const storage = storageRate({ objectBytes: storedBytes, bucketBytes });
  if (!size) return storage;
  const { memoryGiB, diskGB } = INSTANCES[size];
  return { ...storage, memory: memoryGiB, disk: diskGB, object: OBJECT_GB, running: 1 };
}

export function totalAt(reading: Reading, now: number): Quantities {
  return plus(reading.total, rateOf(reading), Math.max(0, now - reading.at) / 1000);
}

export function firstReading(now: number): Reading {
  return { at: now, total: NOTHING, storedBytes: 0 };
}

/** `size` is the setting, and counts from a container's start. Without it there is no container. */
export function advance(
  reading: Reading,
  now: number,
  { objectBytes: storedBytes, bucketBytes }: BilledBytes,
  size?: Settings["size"],
): Reading {
  const container = size && { size: reading.size ?? size, cpu: reading.cpu ?? { seconds: 0, at: now } };
  return {
    at: now,
    total: totalAt(reading, now),
    storedBytes,
    bucketBytes,
    unclaimed: reading.unclaimed,
    ...container,
  };
}

/** The agent is not trusted: its count never goes down, and never up faster than the instance could. */
export function withCpu(reading: Reading, seconds: number, now: number): Reading {
  if (!reading.size || !reading.cpu) return reading;
  const possible = ((now - reading.cpu.at) / 1000) * INSTANCES[reading.size].vcpu;
  const used = Math.min(Math.max(0, seconds - reading.cpu.seconds), possible);
  const cpu = { seconds: Math.max(seconds, reading.cpu.seconds), at: now };
  return { ...reading, total: { ...reading.total, cpu: reading.total.cpu + used }, cpu };
}
