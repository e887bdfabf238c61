import { discard, takeIn } from "../../catalog/copy.ts";
import { askPeer } from "../../catalog/peer-calls.ts";
import type { FaceSlot, Host } from "../../contracts/host.ts";
import type { Copy, Creation } from "../../contracts/peers.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { addressesIn } from "../../egress/rules.ts";
import { sealSecrets } from "../../egress/secrets.ts";
import { logUnexpected, SandloftError } from "../../protocol/errors.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { isWithin } from "../../protocol/paths.ts";
import type { SettingsPatch } from "../../protocol/settings.ts";
import { expiryFrom, requireImage } from "../../protocol/settings.ts";
import type { Store } from "../../store/store.ts";
import type { Audit } from "../accounting/audit.ts";
import type { Meter } from "../accounting/meter.ts";
import type { Reporter } from "../accounting/reporter.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Saves } from "../lifecycle/saves.ts";
import type { Held } from "../lifecycle/turns.ts";
import type { Activity } from "../state/activity.ts";
import type { Events } from "../state/events.ts";
import { startOf } from "../state/record.ts";
import type { Records, RecordView, Writer } from "../state/records.ts";
import type { StoredSettings } from "../state/settings.ts";
import type { Attachments } from "./attachments.ts";
import type { Mounts } from "./mounts.ts";
import type { Previews } from "./previews.ts";
import type { Services } from "./services.ts";

/** Many copies are destroyed by then, and what little they brought never has to move. */
const MOVE_AFTER_MS = 5 * 60_000;

interface Needs {
  records: RecordView;
  settings: StoredSettings;
  events: Events;
  activity: Activity;
  meter: Pick<Meter, "noteClaimed">;
  reporter: Pick<Reporter, "forgetEvents">;
  runtime: Runtime;
  saves: Pick<Saves, "follow" | "noteUse">;
  attachments: Attachments;
  mounts: Mounts;
  services: Pick<Services, "prepare">;
  previews: Pick<Previews, "registerOpenAlias">;
  audit: Pick<Audit, "note" | "noteCreate">;
  host: Pick<Host, "checkClass">;
}

/** The record as a whole, and the sections that say who the sandbox is. */
interface Owned extends Pick<Records, "create" | "wipe" | "resolve"> {
  identity: Writer<"identity">;
  face: Writer<"face">;
  host: Writer<"host">;
}

/** Puts a new sandbox's files in its store. */
export type Fill = (store: Store, limits: { quota: number; signal: AbortSignal }) => Promise<void>;

function invalid(message: string): SandloftError {
  return new SandloftError("VALIDATION_FAILED", message);
}

/** Creates a sandbox, and changes its settings. */
export class Configuration {
  constructor(
    private readonly needs: Needs,
    private readonly owned: Owned,
    private readonly platform: Pick<
      SandboxPlatform,
      "machine" | "clock" | "config" | "peers" | "bodies" | "tenant" | "fleet"
    >,
  ) {}

  /** Makes the sandbox, asleep. Says false if there already is one. A failure leaves nothing behind. */
  async create(creation: Creation, imported?: Fill): Promise<boolean> {
    const { records, runtime, host } = this.needs;
    const { peers, clock } = this.platform;
    let { copy } = creation;
    try {
      if (records.live) return false;
      host.checkClass();
      if (this.platform.tenant !== undefined && !this.platform.fleet)
        throw new SandloftError("NOT_SUPPORTED", "tenant: it needs the Registry. Bind that in wrangler.toml.");
      if (creation.filesOnly && creation.from === undefined) throw invalid('filesOnly: it needs "from".');
      this.#check(creation.settings, {});
      return await runtime.exclusively(async (held) => {
        if (records.live) return false;
        const { from, filesOnly } = creation;
        if (from !== undefined) copy = await askPeer(clock, held.signal, () => peers.template(from).copy(filesOnly));
        if (creation.face) await askPeer(clock, held.signal, () => this.needs.previews.registerOpenAlias());
        await this.#fill(held, { ...creation, copy: copy && this.#promised(creation, copy) }, imported);
        this.needs.audit.noteCreate(creation);
        return true;
      });
    } finally {
      await discard(copy);
    }
  }

  /** Makes a warm sandbox the caller's, as if it had just been created. Says false if this is not one. */
  claim({ settings: given, idempotencyKey, requestDigest, face, by = {} }: Creation): boolean {
    const { records, settings, events, activity, meter, reporter, saves } = this.needs;
    if (!records.live?.identity.pooled) return false;
    this.#check(given, {});
    const stored = this.#asStored(given, {});
    const { incarnation } = records.live.identity;
    events.clear();
    reporter.forgetEvents();
    meter.noteClaimed();
    settings.replace(stored);
    this.owned.face(face);
    this.owned.identity({ createdAt: this.platform.clock.now(), incarnation, idempotencyKey, requestDigest });
    activity.touch();
    activity.flush();
    saves.noteUse();
    events.add("created", "From the warm pool.");
    events.add("started", "It was already running.");
    this.needs.audit.note(by, "create", given);
    return true;
  }

  async update(patch: SettingsPatch): Promise<void> {
    const { records, settings, runtime, attachments } = this.needs;
    const present: Record<string, unknown> = records.current.settings;
    const changed = Object.entries(this.#asStored(patch, records.settings)).filter(
      ([key, value]) => value !== undefined && JSON.stringify(value) !== JSON.stringify(present[key]),
    );
    const changes: SettingsPatch = Object.fromEntries(changed);
    const { network } = records.current.settings;
    if (changed.length > 0) {
      this.#check(changes, records.current.settings);
      if (changes.locationHint !== undefined && changes.locationHint !== records.settings.locationHint) {
        throw invalid("locationHint: it counts only when a sandbox is created. Fork the sandbox to move it.");
      }
      const { mounts, ...others } = changes;
      const apply = async (): Promise<void> =>
        others.volumes ? attachments.change(others.volumes, () => this.#apply(others)) : this.#apply(others);
      await (mounts ? this.needs.mounts.change(() => mounts, { rest: { settings: others, apply } }) : apply());
    }
    // Processes that are running would otherwise keep the old rules until the next call.
    if (!patch.network) return;
    try {
      await runtime.applySettings();
    } catch (error) {
      // The restart failed, at its save. The settings must not claim a policy that does not hold.
      const sealed = startOf(records.live)?.sealed;
      if (changes.network && sealed !== undefined && sealed !== (records.settings.network !== "open"))
        settings.change({ network });
      throw error;
    }
  }

  /** Stores what a face keeps with its sandbox. */
  keepFacts(slot: FaceSlot): void {
    if (this.needs.records.current.face?.name === slot.name) this.owned.face(slot);
  }

  /** Stores what the hosting class keeps with the sandbox. */
  keepForHost(value: unknown): void {
    if (this.needs.records.live) this.owned.host(value);
  }

  /** A template's system is never dropped without a word. */
  #promised({ from, settings: { image } }: Creation, copy: Copy): Copy {
    const { system } = copy;
    if (from === undefined || !system || image === undefined || image === system.image) return copy;
    if ([image, system.image].every((each) => (each ?? "default") === "default"))
      return { ...copy, system: { ...system, image } };
    throw invalid(
      `image: what template '${from}' has installed is on another image. To do without that, pass "filesOnly".`,
    );
  }

  async #fill(held: Held, creation: Creation, imported: Fill | undefined): Promise<void> {
    const { records, events, runtime, attachments, services } = this.needs;
    const { copy, from } = creation;
    const { bodies } = this.platform;
    const fill: Fill | undefined = copy ? (store, limits) => takeIn(store, copy, { ...limits, bodies }) : imported;
    const settings = { ...copy?.settings, ...this.#asStored(creation.settings, copy?.settings ?? {}) };
    if (copy?.fromRecipe && settings.env) settings.env = { ...copy.settings.env, ...settings.env };
    const inherited = (!creation.settings.volumes && settings.volumes) || [];
    if (inherited.length > 0) settings.volumes = await attachments.existing(held, inherited);
    const { volumes, storageQuota } = this.owned.resolve(settings);
    try {
      this.#check({ volumes }, settings);
      await attachments.claim(held, volumes, () => this.owned.create({ ...creation, settings }, fill !== undefined));
      if (fill) {
        await fill(records.store, { quota: storageQuota, signal: held.signal });
        for (const { path } of volumes) attachments.requireEmptyInStore(path);
        const addServices = await services.prepare(creation.services ?? copy?.services ?? []);
        if (creation.forkOf) records.store.ancestors.begin(creation.forkOf);
        runtime.finishCreation(held);
        addServices();
        records.store.mover.moveBy(this.platform.clock.now() + (imported ? 0 : MOVE_AFTER_MS));
      }
    } catch (error) {
      // If this fails, the alarm finds a sandbox that is still being created, and deletes it.
      if (records.stored) await this.owned.wipe().catch(logUnexpected);
      throw error;
    }
    events.add(
      "created",
      from ? `From template '${from}'.` : copy ? "As a fork." : imported ? "From an export." : "Empty.",
    );
    this.#warnOfAddresses(settings);
    for (const { name, path } of inherited.filter((volume) => !volumes.includes(volume))) {
      events.add("volume-missing", `Volume '${name}' was deleted, so it is not attached at ${path}.`);
    }
  }

  #apply(changes: SettingsPatch): void {
    const { settings, activity, saves } = this.needs;
    // First, so that no shorter `sleepAfter` or `destroyAfter` is ever stored beside an old time of activity.
    activity.touch();
    activity.flush();
    settings.change(changes);
    saves.follow(changes);
    this.#warnOfAddresses(changes);
  }

  #warnOfAddresses({ network }: SettingsPatch): void {
    const addresses = typeof network === "object" ? addressesIn(network) : [];
    if (addresses.length === 0) return;
    const message = `On Cloudflare the proxy cannot reach a bare address, whatever "allow" says. Use a name for ${addresses.join(", ")}.`;
    this.needs.events.add("address-rule", message);
  }

  /** Turns a duration into a time, refuses a policy that this Worker could not enforce, and seals its secrets. */
  #asStored(given: SettingsPatch, before: SettingsPatch): SettingsPatch {
    const now = this.platform.clock.now();
    const changes = { ...given };
    if (given.expiresAt) changes.expiresAt = expiryFrom(now, given.expiresAt);
    if (given.mounts) changes.mounts = this.needs.mounts.asStored(given.mounts, before.mounts ?? []);
    if (typeof changes.network !== "object") return changes;
    this.platform.machine.requireProxy();
    return {
      ...changes,
      network: sealSecrets(changes.network, before.network ?? "open", this.platform.config.secretsKeys),
    };
  }

  #check(changes: SettingsPatch, present: SettingsPatch): void {
    const { machine, clock } = this.platform;
    if (machine.imageNames.length === 0 && (changes.image || changes.size || changes.keepSystem)) {
      throw invalid('"image", "size" and "keepSystem" need scheduling_policy = "durable_object" in wrangler.toml.');
    }
    requireImage(machine.imageNames, changes.image);
    if ((changes.storageQuota ?? 0) > this.needs.records.store.mostBytes) {
      throw invalid(
        `storageQuota: over ${LIMITS.storedBytes} bytes needs an R2 bucket, bound as SANDLOFT_BUCKET in wrangler.toml.`,
      );
    }
    if (changes.expiresAt && Date.parse(expiryFrom(clock.now(), changes.expiresAt) ?? "") <= clock.now()) {
      throw invalid(`expiresAt: ${changes.expiresAt} has already passed.`);
    }
    const whole = this.owned.resolve({ ...present, ...changes });
    const { volumes, persist } = whole;
    this.needs.mounts.check(whole);
    const covering = volumes.find(({ path }) => persist.some((root) => isWithin(root, path)));
    if (covering)
      throw invalid(`volumes: ${covering.path} would cover a directory of "persist". Attach it inside or beside.`);
  }
}
