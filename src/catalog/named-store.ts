import type { Platform } from "../contracts/platform.ts";
import { logUnexpected, SandloftError } from "../protocol/errors.ts";
import { Lock } from "../protocol/lock.ts";
import { iso } from "../protocol/time.ts";
import { deleteMeta, hasSchema, migrate, readMeta, writeMeta } from "../store/database.ts";
import type { Store } from "../store/store.ts";
import { storeOf } from "./copy.ts";
import type { Duty } from "./scheduler.ts";
import { Scheduler } from "./scheduler.ts";
import { StorageMeter } from "./storage-meter.ts";

type Kind = "template" | "volume";

/** How soon the alarm deletes what a create or a delete that was cut short has left. */
const TIDY_MS = 5000;

/** A template's or a volume's store, in an object of its own. It exists for as long as it has a label. */
export class NamedStore<Label extends { createdAt: number }> {
  store: Store;
  readonly lock = new Lock();
  readonly scheduler: Scheduler;
  readonly #meter: StorageMeter;
  #visited = false;

  constructor(
    private readonly kind: Kind,
    readonly name: string,
    private readonly platform: Platform,
    duties: Duty[] = [],
  ) {
    this.store = this.#newStore();
    this.#meter = new StorageMeter({ kind, name }, platform);
    const tidying: Duty = {
      dueAt: () => (this.label ? undefined : platform.clock.now() + TIDY_MS),
      run: () => this.lock.run(async () => (this.label ? undefined : this.#wipe())),
      atEveryRing: true,
    };
    const whileNamed = [
      { dueAt: () => this.store.mover.dueAt, run: () => this.store.mover.run().then(() => this.changed()) },
      { dueAt: () => this.#meter.reportAt, run: () => this.#meter.report() },
      ...duties,
    ].map((duty): Duty => ({ ...duty, dueAt: () => this.label && duty.dueAt() }));
    this.scheduler = new Scheduler([tidying, ...whileNamed], () => hasSchema(platform.database), platform);
  }

  get label(): Label | undefined {
    const { database } = this.platform;
    if (!hasSchema(database)) return undefined;
    migrate(database);
    return readMeta(database, this.kind);
  }

  /** Throws if there is no such template or volume. */
  requireLabel(): Label {
    const { label } = this;
    // One that release 0.1.0 made has no meter and no alarm yet.
    if (label && !this.#visited) this.changed();
    if (label) return label;
    throw this.notFound();
  }

  notFound(): SandloftError {
    const code = this.kind === "volume" ? "VOLUME_NOT_FOUND" : "TEMPLATE_NOT_FOUND";
    return new SandloftError(code, `There is no ${this.kind} '${this.name}'.`);
  }

  relabel(label: Label): void {
    writeMeta(this.platform.database, this.kind, label);
    this.changed();
  }

  /** Call it when the store has changed. */
  changed(): void {
    this.#visited = true;
    if (this.label) this.#meter.note(this.store.billed);
    this.scheduler.arm();
  }

  describe(): { name: string; createdAt: string; storedBytes: number; costUsd: number } {
    const createdAt = iso(this.requireLabel().createdAt);
    return { name: this.name, createdAt, storedBytes: this.store.storedBytes, costUsd: this.#meter.costUsd };
  }

  /** `fill` puts the first version in the store, and gives the label. */
  create(fill: () => Promise<Label>): Promise<void> {
    return this.lock.run(async () => {
      if (this.label) throw this.exists();
      // An earlier try may have been cut short.
      await this.#wipe();
      migrate(this.platform.database);
      this.scheduler.arm();
      try {
        this.relabel(await fill());
        this.store.mover.moveBy(this.platform.clock.now());
      } catch (error) {
        await this.#wipe().catch(logUnexpected);
        throw error;
      }
    });
  }

  exists(): SandloftError {
    const message = `A ${this.kind} is already named '${this.name}'. Delete it first, or choose another name.`;
    return new SandloftError(this.kind === "volume" ? "VOLUME_EXISTS" : "TEMPLATE_EXISTS", message);
  }

  /** Call it with the lock held. The name is free at once, and the alarm finishes whatever fails. */
  async delete(): Promise<void> {
    this.requireLabel();
    deleteMeta(this.platform.database, this.kind);
    this.scheduler.arm();
    await this.#wipe().catch(logUnexpected);
  }

  async #wipe(): Promise<void> {
    const { database, alarm } = this.platform;
    if (!hasSchema(database)) return;
    await this.store.packs.release();
    await this.#meter.farewell();
    this.store = this.#newStore();
    await Promise.all([alarm.clear(), database.deleteAll()]);
    this.scheduler.arm();
  }

  #newStore(): Store {
    return storeOf(this.platform, () => this.changed());
  }
}
