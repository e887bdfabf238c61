import { storeOf } from "../../catalog/copy.ts";
import type { Creation } from "../../contracts/peers.ts";
import type { Platform } from "../../contracts/platform.ts";
import { randomName } from "../../protocol/bytes.ts";
import { SandloftError } from "../../protocol/errors.ts";
import type { Settings, SettingsPatch } from "../../protocol/settings.ts";
import { DEFAULT_SETTINGS, expiryFrom } from "../../protocol/settings.ts";
import { scoped } from "../../protocol/tenancy.ts";
import { hasSchema, migrate, readMeta, writeMeta } from "../../store/database.ts";
import type { Store } from "../../store/store.ts";
import { advance, firstReading } from "./reading.ts";
import type { Phase, SandboxRecord, Sections } from "./record.ts";
import { RECORD_FORMAT, shownState } from "./record.ts";
import type { FirstRecord } from "./upgrade.ts";
import { upgradeRecord } from "./upgrade.ts";

export const RECORD_KEY = "sandbox";
const UNSERVED: Phase["state"][] = ["creating", "destroying", "destroyed"];

export function notFound(id: string): SandloftError {
  return new SandloftError("SANDBOX_NOT_FOUND", `There is no sandbox '${id}'. It was never created, or is destroyed.`);
}

/** The record, for reading. */
export interface RecordView {
  readonly id: string;
  /** The ID with its tenant, if it has one. */
  readonly objectName: string;
  /** In any state. */
  readonly stored: SandboxRecord | undefined;
  /** Of a sandbox that callers may use. */
  readonly live: SandboxRecord | undefined;
  /** The same, for code that has nothing to do without one. It throws SANDBOX_NOT_FOUND. */
  readonly current: SandboxRecord;
  /** With the class's defaults and our own filled in. The same object until they change. */
  readonly settings: Settings;
  readonly store: Store;
}

/** Stores one section. It does nothing once the sandbox is gone, or if the value is the same. */
export type Writer<Name extends keyof Sections> = (value: Sections[Name]) => void;

/** The record and the store, which come into being together and are deleted together. */
export class Records implements RecordView {
  store: Store;
  #record: SandboxRecord | undefined;
  #loaded = false;
  #resolved: { from: [SettingsPatch | undefined, SettingsPatch]; settings: Settings } | undefined;
  readonly #owned = new Set<keyof Sections>();

  constructor(
    private readonly platform: Pick<Platform, "name" | "tenant" | "database" | "clock" | "alarm" | "blobs" | "peers">,
    private readonly classDefaults: () => SettingsPatch,
    private readonly onChange: () => void,
    private readonly onStorageChange: () => void,
  ) {
    this.store = storeOf(platform, onStorageChange);
  }

  /** An object that was reached by its raw ID is not told its name, so the record's comes first. */
  get id(): string {
    return this.stored?.id ?? this.platform.name;
  }

  get objectName(): string {
    return scoped(this.platform.tenant, this.id);
  }

  get stored(): SandboxRecord | undefined {
    const { database } = this.platform;
    if (!this.#loaded && hasSchema(database)) {
      migrate(database);
      const found = readMeta<SandboxRecord | FirstRecord>(database, RECORD_KEY);
      this.#record = found && upgradeRecord(found, this.store);
    }
    this.#loaded = true;
    return this.#record;
  }

  get live(): SandboxRecord | undefined {
    const record = this.stored;
    return record && UNSERVED.includes(record.run.state) ? undefined : record;
  }

  get current(): SandboxRecord {
    const record = this.live;
    if (!record) throw notFound(this.id);
    return record;
  }

  get settings(): Settings {
    const [own, defaults] = [this.stored?.settings, this.classDefaults()];
    if (!this.#resolved || this.#resolved.from[0] !== own || this.#resolved.from[1] !== defaults) {
      this.#resolved = { from: [own, defaults], settings: this.resolve(own ?? {}) };
    }
    return this.#resolved.settings;
  }

  resolve(settings: SettingsPatch): Settings {
    const all = { ...DEFAULT_SETTINGS, ...this.classDefaults(), ...settings };
    // Only a class's default can still be a duration here.
    const createdAt = this.#record?.identity.createdAt ?? this.platform.clock.now();
    return { ...all, expiresAt: expiryFrom(createdAt, all.expiresAt) };
  }

  /** The one way to write a section. It is handed out once, to the section's owner. */
  writer<Name extends keyof Sections>(name: Name): Writer<Name> {
    if (this.#owned.has(name)) throw new Error(`The record's "${name}" already has an owner.`);
    this.#owned.add(name);
    return (value) => {
      const record = this.stored;
      if (record && JSON.stringify(record[name]) !== JSON.stringify(value)) this.#write({ ...record, [name]: value });
    };
  }

  /** Writes the first record of a life. With `filling` it is not served until its files are in. */
  create({ settings, face, host, copy, idempotencyKey, requestDigest, pooled }: Creation, filling: boolean): void {
    const now = this.platform.clock.now();
    const { id } = this;
    migrate(this.platform.database);
    this.#write({
      format: RECORD_FORMAT,
      id,
      tenant: this.platform.tenant,
      identity: { createdAt: now, incarnation: randomName(16), idempotencyKey, requestDigest, pooled },
      face,
      host,
      settings,
      run: { state: filling ? "creating" : "asleep", since: now },
      starts: { count: 0 },
      saves: { system: copy?.system },
      activity: { lastAt: now },
      meter: firstReading(now),
      report: { eventSeq: 0 },
      signingKey: randomName(52),
      ports: {},
    });
  }

  async wipe(): Promise<void> {
    const { database, alarm } = this.platform;
    await this.store.packs.release();
    this.#record = undefined;
    this.store = storeOf(this.platform, this.onStorageChange);
    this.onChange();
    await Promise.all([alarm.clear(), database.deleteAll()]);
  }

  /** The meter moves on with every write, so that it is right across a change of state at no cost of its own. */
  #write(changed: SandboxRecord): void {
    const { database, clock } = this.platform;
    // A sleeper's destruction has no container to pay for.
    const isIdle = shownState(changed.run) === "asleep" || (changed.run.state === "destroying" && !changed.meter.size);
    const size = isIdle ? undefined : this.resolve(changed.settings).size;
    const record = { ...changed, meter: advance(changed.meter, clock.now(), this.store.billed, size) };
    writeMeta(database, RECORD_KEY, record);
    this.#record = record;
    this.#loaded = true;
    this.onChange();
  }
}
