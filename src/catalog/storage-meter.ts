import type { StorageReport } from "../contracts/fleet.ts";
import type { Platform } from "../contracts/platform.ts";
import { randomName } from "../protocol/bytes.ts";
import { interrupted, messageOf } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { BilledBytes, Quantities } from "../protocol/usage.ts";
import { costOf, NOTHING, plus, storageRate } from "../protocol/usage.ts";
import { within } from "../protocol/waiting.ts";
import { hasSchema, readMeta, writeMeta } from "../store/database.ts";

const KEY = "meter";
const REPORT_EVERY_MS = 24 * 3_600_000;
const RETRY_MS = 60_000;

interface Reading {
  incarnation: string;
  at: number;
  total: Quantities;
  /** What has been stored since `at`. */
  bytes: BilledBytes;
  reportAt: number;
}

/** What a template's or a volume's storage has cost, which the Registry hears of as it does a sandbox's. */
export class StorageMeter {
  constructor(
    private readonly subject: Pick<StorageReport, "kind" | "name">,
    private readonly platform: Pick<Platform, "tenant" | "database" | "clock" | "config" | "fleet">,
  ) {}

  get costUsd(): number {
    return costOf(this.#total, this.platform.config.fleet.prices);
  }

  get reportAt(): number | undefined {
    return this.platform.fleet && this.#reading?.reportAt;
  }

  /** Call it when what is stored may have changed. */
  note(bytes: BilledBytes): void {
    const [reading, at] = [this.#reading, this.platform.clock.now()];
    if (JSON.stringify(reading?.bytes) === JSON.stringify(bytes)) return;
    const reportAt = Math.min(reading?.reportAt ?? Number.POSITIVE_INFINITY, at + LIMITS.reportEveryMs);
    this.#write({ incarnation: reading?.incarnation ?? randomName(16), at, total: this.#total, bytes, reportAt });
  }

  async report(): Promise<void> {
    const incarnation = this.#reading?.incarnation;
    const waitMs = await this.#send().then(
      () => REPORT_EVERY_MS,
      () => RETRY_MS,
    );
    const reading = this.#reading;
    if (reading && reading.incarnation === incarnation)
      this.#write({ ...reading, reportAt: this.platform.clock.now() + waitMs });
  }

  /** The last report. It throws, since storage that is deleted first would take its costs along. */
  farewell(): Promise<void> {
    return this.#send(true);
  }

  async #send(gone?: true): Promise<void> {
    const [{ fleet, clock }, reading] = [this.platform, this.#reading];
    if (!fleet || !reading) return;
    const report = {
      ...this.subject,
      tenant: this.platform.tenant,
      incarnation: reading.incarnation,
      usage: this.#total,
      gone,
    };
    const limit = { ms: 20_000, error: () => interrupted("The Registry gave no answer") };
    await within(clock, limit, () => fleet.reportStorage(report)).catch((error) => {
      throw interrupted(`The Registry missed a report (${messageOf(error)})`);
    });
  }

  get #reading(): Reading | undefined {
    const { database } = this.platform;
    return hasSchema(database) ? readMeta(database, KEY) : undefined;
  }

  get #total(): Quantities {
    const reading = this.#reading;
    return reading
      ? plus(reading.total, storageRate(reading.bytes), (this.platform.clock.now() - reading.at) / 1000)
      : NOTHING;
  }

  #write(reading: Reading): void {
    writeMeta(this.platform.database, KEY, reading);
  }
}
