import { askPeer } from "../../catalog/peer-calls.ts";
import type { StartOptions } from "../../contracts/host.ts";
import type { Ending } from "../../contracts/machine.ts";
import type { Snapshot } from "../../contracts/peers.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import type { VersionInfo } from "../../contracts/vault.ts";
import { failedWith, messageOf, SandloftError } from "../../protocol/errors.ts";
import { SYNC_PATH } from "../../protocol/sync.ts";
import { SUBREAPER_VARIABLE, TOKEN_HASH_VARIABLE } from "../../protocol/wire.ts";
import type { Events } from "../state/events.ts";
import { OWN_STORE, stampOf } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { StoredSettings } from "../state/settings.ts";
import type { Agent } from "./agent.ts";
import type { Disk, RestoreMode } from "./disk.ts";
import type { Launched } from "./launch.ts";
import { launch } from "./launch.ts";
import type { Run } from "./run.ts";
import type { Saves } from "./saves.ts";
import type { Setup } from "./setup.ts";
import { diskNameOf, SNAPSHOT_LIFE_MS } from "./snapshots.ts";
import type { Held } from "./turns.ts";

const FAILURES_AS_PROOF = 3;

type SnapshotKind = "rescue" | "system";

interface Needs {
  records: RecordView;
  settings: StoredSettings;
  events: Events;
  run: Run;
  agent: Agent;
  disk: Disk;
  saves: Saves;
  setup: Setup;
}

/** Brings up a container for a sandbox that is "starting": from the best snapshot that works, with its files restored. */
export class Boot {
  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "machine" | "clock" | "peers">,
  ) {}

  /** Gives the container's end. */
  async run(held: Held, options: StartOptions): Promise<{ ended: Promise<Ending> }> {
    const { saves, setup } = this.needs;
    const unusable = new Map<SnapshotKind, string>();
    let launched: Launched | undefined;
    let used: SnapshotKind | undefined;
    for (const kind of ["rescue", "system"] as const) {
      const snapshot = saves.state[kind];
      if (!snapshot || launched) continue;
      const outdated = kind === "system" && snapshot.image !== this.needs.records.settings.image;
      const outcome = outdated ? '"image" has changed since.' : await this.#launchFrom(held, options, snapshot);
      if (typeof outcome === "string") {
        unusable.set(kind, outcome);
        continue;
      }
      [launched, used] = [outcome, kind];
      saves.keepSnapshot({ [kind]: { ...snapshot, expiresAt: this.platform.clock.now() + SNAPSHOT_LIFE_MS } });
    }
    launched ??= await this.#launch(held, options);
    const { rescue } = saves.state;
    const { disk } = launched.status;
    if (used === "rescue" && rescue?.disk !== undefined && disk !== undefined && disk !== rescue.disk) {
      unusable.set("rescue", "The container had restarted on an empty disk before it was taken.");
    }
    // Only now that a container has started is it known that the fault was the snapshot's.
    for (const [kind, cause] of unusable) this.#giveUp(kind, cause);
    await this.#load(held);
    await setup.apply(held, launched.status);
    return launched;
  }

  /**
   * Gives the reason in place of a container only on proof that the snapshot cannot serve: the platform says that it is
   * gone, its time is up, or it fails again and again while the plain image starts in between. Any other failure may pass.
   */
  async #launchFrom(held: Held, options: StartOptions, snapshot: Snapshot): Promise<Launched | string> {
    const { machine, clock } = this.platform;
    for (let failures = 1; ; failures++) {
      try {
        return await this.#launch(held, options, snapshot.id);
      } catch (error) {
        held.signal.throwIfAborted();
        await machine.stop();
        const kind = error instanceof SandloftError ? error.code : machine.kindOf(error);
        if (kind === "snapshot-gone" || snapshot.expiresAt <= clock.now()) return messageOf(error);
        if (kind !== "start-refused" && kind !== "AGENT_MISSING" && kind !== "AGENT_MISBEHAVED") throw error;
        if (failures === FAILURES_AS_PROOF) return messageOf(error);
      }
      await this.#launch(held, options);
      await machine.stop();
    }
  }

  #giveUp(kind: SnapshotKind, cause: string): void {
    const { saves, events } = this.needs;
    const loss =
      kind === "rescue" ? "the changes that could not be saved are" : 'what was installed outside "persist" is';
    events.add("snapshot-missing", `The snapshot could not be used, so ${loss} gone: ${cause}`);
    saves.keepSnapshot({ [kind]: undefined });
    if (kind === "rescue") saves.noteLoss();
  }

  async #launch(held: Held, options: StartOptions, snapshot?: string): Promise<Launched> {
    const { records, events, run, agent, disk } = this.needs;
    const { clock } = this.platform;
    const { token, sealed } = run.start;
    const { image, size, labels } = records.settings;
    requireImage(this.platform.machine.imageNames, image);
    const own = { SANDBOX_ID: records.id, [TOKEN_HASH_VARIABLE]: diskNameOf(token), [SUBREAPER_VARIABLE]: "1" };
    const enableInternet = options.enableInternet && !sealed;
    const spec = { ...options, image, size, labels, snapshot, enableInternet, env: { ...options.env, ...own } };
    const launched = await launch(spec, { ...this.platform, agent, signal: held.signal });
    const { placementId, place, sharesProcessIds } = launched.status;
    // The first answer also waited for a connection, and perhaps for the container.
    const askedAt = clock.now();
    await disk.tell(held, SYNC_PATH.status, {});
    run.countStart(held, { placementId, location: { ...place, roundTripMs: clock.now() - askedAt } });
    if (sharesProcessIds) {
      const remedy = 'Add "containers_pid_namespace" to compatibility_flags in wrangler.toml.';
      events.add("shared-process-ids", `The container can see and signal its host's processes. ${remedy}`);
    }
    return launched;
  }

  async #load(held: Held): Promise<void> {
    const { records, settings, events, disk, saves } = this.needs;
    saves.noteLeftOut(
      "restored",
      await disk.load(held, await this.#modeFor(held, OWN_STORE, async () => records.store.versions.head)),
    );
    for (const volume of records.settings.volumes) {
      const { name, path } = volume;
      try {
        const mode = await this.#modeFor(held, name, () => this.platform.peers.volume(name).head());
        saves.noteLeftOut("restored", await disk.mount(held, volume, mode));
      } catch (error) {
        if (!failedWith(error, "VOLUME_NOT_FOUND")) throw error;
        // A snapshot may hold the files that the volume had.
        await disk.unmount(held, volume);
        settings.detach(name);
        events.add("volume-missing", `Volume '${name}' was deleted, so it is no longer attached at ${path}.`);
      }
    }
  }

  /** A rescue's files count only for a store whose head has not moved. Otherwise the old would replace the new. */
  async #modeFor(held: Held, store: string, headOf: () => Promise<VersionInfo | undefined>): Promise<RestoreMode> {
    const { saves, events } = this.needs;
    const { rescue } = saves.state;
    if (!rescue || !Object.hasOwn(rescue.heads, store)) return "everything";
    const stamp = stampOf(await askPeer(this.platform.clock, held.signal, headOf));
    if ((rescue.heads[store] ?? stamp) === stamp) {
      saves.keepSnapshot({ rescue: { ...rescue, heads: { ...rescue.heads, [store]: stamp } } });
      return "keepDisk";
    }
    const subject = store === OWN_STORE ? "The sandbox's store" : `Volume '${store}'`;
    events.add(
      "snapshot-missing",
      `${subject} may be newer than the snapshot of unsaved changes, so it was kept as it is.`,
    );
    saves.supersedeRescue(store);
    saves.noteLoss();
    return "everything";
  }
}

/** An empty list of `names` stands for a deployment that fixes its image. */
export function requireImage(names: string[], image: string | null | undefined): void {
  if (!image || names.length === 0 || names.includes(image)) return;
  const message = `image: ${JSON.stringify(image)} is not in wrangler.toml, which has ${names.join(", ")}.`;
  throw new SandloftError("VALIDATION_FAILED", message);
}
