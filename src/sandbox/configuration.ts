import { decodeText, readBounded } from "../protocol/bytes.ts";
import { toMs } from "../protocol/duration.ts";
import { SandloftError } from "../protocol/errors.ts";
import { KiB } from "../protocol/limits.ts";
import { toByteString } from "../protocol/manifest.ts";
import { isWithin } from "../protocol/paths.ts";
import type { Attachment, SettingsPatch } from "../protocol/settings.ts";
import { SavedTree } from "../store/saved-tree.ts";
import { earliest } from "./deadlines.ts";
import type { Lifecycle } from "./lifecycle.ts";
import type { Parts } from "./parts.ts";
import type { SandboxRecord } from "./record.ts";
import { plant, type Seed } from "./seed.ts";
import { totalAt } from "./usage.ts";

export interface Creation extends Pick<SandboxRecord, "settings" | "idempotencyKey" | "host" | "pooled" | "e2b"> {
  /** A template's name. */
  from?: string;
  seed?: Seed;
}

function sameAttachment(a: Attachment, b: Attachment): boolean {
  return a.name === b.name && a.path === b.path && !a.readOnly === !b.readOnly;
}

function invalid(message: string): SandloftError {
  return new SandloftError("VALIDATION_FAILED", message);
}

/** Creates a sandbox, and changes its settings. */
export class Configuration {
  /** Volumes whose lease is being taken, and that the record does not list yet. */
  #claiming: Attachment[] = [];

  constructor(
    private readonly parts: Parts,
    private readonly lifecycle: Lifecycle,
  ) {}

  /** A volume asks this of its last writer. So a lease needs no release, and no crash can leave one stuck. */
  writesVolume(name: string): boolean {
    const { records } = this.parts;
    const attached = [...(records.live ? records.settings.volumes : []), ...this.#claiming];
    return attached.some((volume) => volume.name === name && !volume.readOnly);
  }

  /** Makes the sandbox, asleep. Says false if there already is one. A failure leaves nothing behind. */
  async create(creation: Creation): Promise<boolean> {
    const { records, peers, events, egress } = this.parts;
    if (records.live) return false;
    this.#check(creation.settings, {});
    return this.lifecycle.exclusively(async (signal) => {
      if (records.live) return false;
      const { from, idempotencyKey, host, pooled, e2b } = creation;
      const seed = creation.seed ?? (from === undefined ? undefined : await peers.template(from).seed());
      const settings = { ...seed?.settings, ...egress.prepare(creation.settings, seed?.settings.network ?? "open") };
      const { volumes, storageQuota } = records.resolve(settings);
      try {
        this.#check({ volumes }, settings);
        await this.#claim(volumes);
        records.create({ settings, idempotencyKey, host, pooled, e2b, system: seed?.system, doomed: seed && true });
        if (seed) await plant(records.store, seed, storageQuota, signal);
        for (const volume of volumes) this.#requireEmptyInStore(volume.path);
        signal.throwIfAborted();
        if (seed) records.update({ doomed: undefined });
      } catch (error) {
        if (records.stored) await records.wipe();
        if (!seed?.files?.frames.locked) await seed?.files?.frames.cancel();
        throw error;
      } finally {
        this.#claiming = [];
      }
      events.add("created", from ? `From template '${from}'.` : seed ? "As a fork." : "Empty.");
      return true;
    });
  }

  /** Makes a warm sandbox the caller's, as if it had just been created. Says false if this is not one. */
  claim({ settings: given, idempotencyKey, e2b }: Creation): boolean {
    const { records, egress, events, meter, activity } = this.parts;
    if (!records.live?.pooled) return false;
    this.#check(given, {});
    const settings = egress.prepare(given, "open");
    const now = Date.now();
    const reconfigure = settings.env || settings.persist || records.live.sealed || e2b ? true : undefined;
    const unclaimed = totalAt(meter.reading, now);
    const fresh = {
      pooled: undefined,
      createdAt: now,
      lastActiveAt: now,
      reportedSeq: 0,
      meter: { ...meter.reading, unclaimed },
    };
    events.clear();
    records.update({ ...fresh, settings, idempotencyKey, e2b, reconfigure });
    activity.use();
    events.add("created", "From the warm pool.");
    events.add("started", "It was already running.");
    return true;
  }

  async update(patch: SettingsPatch): Promise<void> {
    const { records, egress } = this.parts;
    const present: Record<string, unknown> = records.current.settings;
    const changed = Object.entries(egress.prepare(patch, records.settings.network)).filter(
      ([key, value]) => value !== undefined && JSON.stringify(value) !== JSON.stringify(present[key]),
    );
    if (changed.length === 0) return patch.network && this.lifecycle.applySettings();
    const changes: SettingsPatch = Object.fromEntries(changed);
    this.#check(changes, records.current.settings);
    if (changes.locationHint !== undefined && changes.locationHint !== records.settings.locationHint) {
      throw invalid("locationHint: it counts only when a sandbox is created. Fork the sandbox to move it.");
    }
    const { volumes } = changes;
    const { network } = records.current.settings;
    if (volumes) await this.lifecycle.undisturbed((signal) => this.#attach(volumes, changes, signal));
    else this.#apply(changes);
    // Processes that are running would otherwise keep the old rules until the next call.
    if (!changes.network) return;
    try {
      await this.lifecycle.applySettings();
    } catch (error) {
      // The restart failed, at its save. The settings must not claim a policy that does not hold.
      if (records.live?.state === "running" && Boolean(records.live.sealed) !== egress.sealed) {
        const { network: _, ...rest } = records.live.settings;
        records.update({ settings: network ? { ...rest, network } : rest });
      }
      throw error;
    }
  }

  #apply(changes: SettingsPatch): void {
    const { records, activity } = this.parts;
    const { settings, state, saveAt, system, reconfigure } = records.current;
    const reachesAgent =
      state !== "asleep" && Boolean(changes.env ?? changes.persist ?? changes.volumes ?? changes.network);
    records.update({
      settings: { ...settings, ...changes },
      reconfigure: reachesAgent || reconfigure,
      saveAt:
        saveAt && earliest(saveAt, changes.saveEvery === undefined ? undefined : Date.now() + toMs(changes.saveEvery)),
      system: changes.keepSystem === false ? undefined : system,
    });
    if (changes.persist ?? changes.exclude) activity.use();
    else activity.touch();
  }

  #check(changes: SettingsPatch, present: SettingsPatch): void {
    this.parts.machine.check(changes);
    if (changes.expiresAt && Date.parse(changes.expiresAt) <= Date.now()) {
      throw invalid(`expiresAt: ${changes.expiresAt} has already passed.`);
    }
    const { volumes, persist } = this.parts.records.resolve({ ...present, ...changes });
    const covering = volumes.find(({ path }) => persist.some((root) => isWithin(root, path)));
    if (covering)
      throw invalid(`volumes: ${covering.path} would cover a directory of "persist". Attach it inside or beside.`);
  }

  async #claim(volumes: Attachment[]): Promise<void> {
    const { peers, records } = this.parts;
    this.#claiming = volumes;
    for (const { name, readOnly } of volumes) {
      if (readOnly) await peers.volume(name).head();
      else await peers.volume(name).claim({ objectId: peers.ownId, sandboxId: records.id });
    }
  }

  async #attach(volumes: Attachment[], changes: SettingsPatch, signal: AbortSignal): Promise<void> {
    const { records, disk } = this.parts;
    const before = records.settings.volumes;
    const removed = before.filter((old) => !volumes.some((volume) => sameAttachment(volume, old)));
    const added = volumes.filter((volume) => !before.some((old) => sameAttachment(volume, old)));
    if (records.current.rescue) throw invalid("volumes: they cannot change until the sandbox has been saved.");
    await this.lifecycle.save(signal);
    const running = records.current.state === "running";
    for (const { path } of added.filter((volume) => !removed.some((old) => isWithin(volume.path, old.path)))) {
      if (running) await this.#requireEmptyOnDisk(path, signal);
      else this.#requireEmptyInStore(path);
    }
    try {
      await this.#claim(added);
      this.#apply(changes);
    } finally {
      this.#claiming = [];
    }
    if (!running) return;
    await this.lifecycle.rewrite(async () => {
      for (const volume of removed) await disk.unmount(volume, signal);
      for (const volume of added) await disk.mount(volume, "everything", signal);
    });
  }

  #requireEmptyInStore(path: string): void {
    const { store } = this.parts.records;
    const { head } = store.versions;
    if (head && !new SavedTree(store, store.versions.get(head.number)).under(toByteString(path)).next().done)
      throw notEmpty(path);
  }

  async #requireEmptyOnDisk(path: string, signal: AbortSignal): Promise<void> {
    const response = await this.parts.agent.fetch(`/dir?${new URLSearchParams({ path })}`, { method: "GET", signal });
    const reply = JSON.parse(decodeText(await readBounded(response, 64 * KiB, () => notEmpty(path))));
    if (response.status !== 404 && reply?.entries?.length !== 0) throw notEmpty(path);
  }
}

function notEmpty(path: string): SandloftError {
  return new SandloftError(
    "NOT_EMPTY",
    `${path} is not empty, and a volume would replace what is there. Choose another path.`,
  );
}
