import { systemClock } from "../cloudflare/clock.ts";
import type { Database } from "../contracts/database.ts";
import { randomName } from "../protocol/bytes.ts";
import type { SandboxInfo, State } from "../protocol/control.ts";
import { SandloftError } from "../protocol/errors.ts";
import type { E2bFacts } from "../protocol/fleet.ts";
import type { ServiceSpec } from "../protocol/services.ts";
import { DEFAULT_SETTINGS, type Settings, type SettingsPatch } from "../protocol/settings.ts";
import { hasSchema, migrate, readMeta, writeMeta } from "../store/database.ts";
import { Store } from "../store/store.ts";
import { Collection } from "./collection.ts";
import { advance, type Reading } from "./usage.ts";

export interface SystemSnapshot {
  id: string;
  /** The `image` setting under which it was taken. */
  image: string | null;
  takenAt: number;
  expiresAt: number;
}

export interface ExposedPort {
  token: string;
  name?: string;
  /** The start of the container for which it was last exposed. */
  boot: number;
}

/** All that the object knows of its sandbox. It is stored as JSON, so a field's meaning never changes. */
export interface SandboxRecord {
  id: string;
  createdAt: number;
  /** Tells this life of the ID from any other. */
  incarnation?: string;
  idempotencyKey?: string;
  /** It waits in the warm pool. */
  pooled?: true;
  e2b?: E2bFacts;
  /** Signs its tokens. */
  signingKey?: string;
  meter?: Reading;
  /** When the Registry is next to hear from it, and the last event that it has heard of. */
  reportAt?: number;
  reportedSeq?: number;
  /** Only what was set. The rest comes from the class and the defaults. */
  settings: SettingsPatch;
  /** Not to be served, only deleted: a destroy has begun, or a creation has not finished. */
  doomed?: true;

  state: State;
  stateSince: number;
  lastActiveAt: number;
  /** How many times a container has been started. */
  boot: number;
  /** What this start's agent wants with every call. */
  token?: string;
  /** This start was made with the internet off, for a network policy. */
  sealed?: boolean;
  /** What the class, or the caller of `start`, said of the internet for this start. */
  internet?: boolean;
  /** A digest of the network rules that this start was last given. */
  enforced?: string;
  /** When a WebSocket was last opened to this start. */
  socketAt?: number;
  placementId?: string | null;
  location?: SandboxInfo["location"];
  exitCode?: number;
  /** While stopping: why, and whether the last save is done. */
  stopping?: { reason: string; saved?: true };
  /** A checkpoint is being written over the disk, which meanwhile is no version at all. */
  rewriting?: true;
  /** The agent has yet to hear of changed settings. */
  reconfigure?: true;

  /** When to save next. Absent while nothing can have changed. */
  saveAt?: number;
  unsaved?: { since: number; error: string };
  /** A container was lost with changes that may have been unsaved, and no call of save has said so yet. */
  lostChanges?: true;
  collectAt?: number;
  system?: SystemSnapshot;
  /** A snapshot of a disk that could not be saved. Unlike `system`, it is newer than the head. */
  rescue?: SystemSnapshot;

  ports: Record<number, ExposedPort>;
  /** Kept for the class that hosts the core. */
  host?: unknown;
}

const KEY = "sandbox";

export function notFound(id: string): SandloftError {
  return new SandloftError("SANDBOX_NOT_FOUND", `There is no sandbox '${id}'. It was never created, or is destroyed.`);
}

/** The record and the store, which come into being together and are deleted together. */
export class Records {
  store: Store;
  readonly services: Collection<ServiceSpec>;
  /** Goes up with each change that the agent has to hear of, so that one made while it is being told is not missed. */
  reconfigurations = 0;
  onChange: () => void = () => {};
  #record: SandboxRecord | undefined;
  #loaded = false;

  constructor(
    private readonly storage: DurableObjectStorage & Database,
    private readonly name: string,
    private readonly classDefaults: () => SettingsPatch,
  ) {
    this.store = new Store(storage, systemClock);
    this.services = this.collection("service");
  }

  /** An object that was reached by its raw ID is not told its name. */
  get id(): string {
    return this.stored?.id ?? this.name;
  }

  /** The record in any condition. */
  get stored(): SandboxRecord | undefined {
    if (!this.#loaded && hasSchema(this.storage)) {
      migrate(this.storage);
      this.#record = readMeta(this.storage, KEY);
    }
    this.#loaded = true;
    return this.#record;
  }

  /** The record of a sandbox that callers may use. */
  get live(): SandboxRecord | undefined {
    return this.stored?.doomed ? undefined : this.stored;
  }

  /** The same, for code that has nothing to do without one. */
  get current(): SandboxRecord {
    const record = this.live;
    if (!record) throw notFound(this.id);
    return record;
  }

  get settings(): Settings {
    return this.resolve(this.stored?.settings ?? {});
  }

  collection<T>(kind: string): Collection<T> {
    return new Collection(this, this.storage, kind);
  }

  resolve(settings: SettingsPatch): Settings {
    return { ...DEFAULT_SETTINGS, ...this.classDefaults(), ...settings };
  }

  create(fields: Pick<SandboxRecord, "settings"> & Partial<SandboxRecord>): void {
    const now = Date.now();
    migrate(this.storage);
    const times = { createdAt: now, stateSince: now, lastActiveAt: now };
    this.#write({
      id: this.id,
      incarnation: randomName(16),
      signingKey: randomName(52),
      state: "asleep",
      boot: 0,
      ports: {},
      ...times,
      ...fields,
    });
  }

  /** A field given as undefined is removed. Does nothing once the sandbox is gone. */
  update(changes: Partial<SandboxRecord>): void {
    const record = this.stored;
    if (!record) return;
    if (changes.reconfigure) this.reconfigurations++;
    const stateSince = changes.state && changes.state !== record.state ? Date.now() : record.stateSince;
    this.#write({ ...record, ...changes, stateSince });
  }

  async wipe(): Promise<void> {
    this.#record = undefined;
    this.store = new Store(this.storage, systemClock);
    this.onChange();
    // Under an older compatibility date, deleteAll leaves the alarm.
    await Promise.all([this.storage.deleteAlarm(), this.storage.deleteAll()]);
  }

  #write(record: SandboxRecord): void {
    const size = record.state === "asleep" ? undefined : this.resolve(record.settings).size;
    record.meter = advance(record.meter, Date.now(), this.store.storedBytes, size);
    writeMeta(this.storage, KEY, record);
    this.#record = record;
    this.#loaded = true;
    this.onChange();
  }
}
