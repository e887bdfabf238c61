import { discard, takeIn } from "../../catalog/copy.ts";
import { askPeer } from "../../catalog/peer-calls.ts";
import type { Snapshot } from "../../contracts/peers.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import type { VersionInfo } from "../../contracts/vault.ts";
import { failedWith, SandloftError } from "../../protocol/errors.ts";
import { LIMITS } from "../../protocol/limits.ts";
import type { AgentStatus } from "../../protocol/sync.ts";
import { lagOf } from "../../store/catch-up.ts";
import type { Events } from "../state/events.ts";
import { OWN_STORE, stampOf } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { StoredSettings } from "../state/settings.ts";
import type { Disk, RestoreMode } from "./disk.ts";
import { nameOfSelection, resumed } from "./disk.ts";
import type { Run } from "./run.ts";
import type { Saves } from "./saves.ts";
import type { Held } from "./turns.ts";

/** The snapshot that a template gave is gone, and the sandbox has never run. */
export class PromiseBroken extends SandloftError {
  constructor(
    readonly snapshot: Snapshot,
    cause: string,
  ) {
    super("TEMPLATE_UNUSABLE", `The snapshot of template '${snapshot.template?.name}' could not be used: ${cause}`);
  }
}

/** A file takes about as long to write as this many times its line of the manifest takes to send. */
const MANIFEST_WEIGHT = 8;

interface Needs {
  records: RecordView;
  settings: StoredSettings;
  events: Events;
  run: Run;
  disk: Disk;
  saves: Saves;
}

/** Gives a new container its files, and sends no more of them than its disk lacks. */
export class Filling {
  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "clock" | "peers" | "bodies">,
  ) {}

  /** Which files a restore puts on a disk. */
  get selection(): string {
    const { records, disk } = this.needs;
    const { roots, exclude } = records.store.headVersion ?? disk.selection;
    return nameOfSelection({ roots, exclude, skip: disk.selection.skip });
  }

  /** `fresh` is what the agent said as it started. Without it, this goes on from a load that was cut short. */
  async load(held: Held, fresh: AgentStatus | undefined): Promise<void> {
    const { records, settings, events, run, disk, saves } = this.needs;
    const onSnapshot = run.start.began?.snapshot !== undefined;
    const adapt = (mode: RestoreMode, compare: boolean): RestoreMode =>
      compare && mode === "everything" ? "compare" : fresh ? mode : resumed(mode);
    const mode = await this.#modeFor(held, OWN_STORE, async () => records.store.versions.head);
    const reuse = onSnapshot && !this.#isQuickToSend;
    if (reuse && fresh && (await this.#catchUp(held, fresh))) run.amend({ unread: true });
    if (!run.start.unread) saves.noteLeftOut("restored", await disk.load(held, adapt(mode, reuse)));
    for (const volume of records.settings.volumes) {
      const { name, path } = volume;
      try {
        const mode = await this.#modeFor(held, name, () => this.platform.peers.volume(name).head());
        saves.noteLeftOut("restored", await disk.mount(held, volume, adapt(mode, onSnapshot)));
      } catch (error) {
        if (!failedWith(error, "VOLUME_NOT_FOUND")) throw error;
        // A snapshot may hold the files that the volume had.
        await disk.unmount(held, volume);
        settings.detach(name);
        events.add("volume-missing", `Volume '${name}' was deleted, so it is no longer attached at ${path}.`);
      }
    }
  }

  /** Has the template built again, and takes its files and system in place of those that it gave before. */
  async copyAnew(held: Held, { snapshot }: PromiseBroken): Promise<void> {
    const { records, events, saves } = this.needs;
    const { clock, peers, bodies } = this.platform;
    const name = snapshot.template?.name ?? "";
    const copy = await askPeer(clock, held.signal, () => peers.template(name).copyAnew(snapshot));
    const limits = { quota: records.settings.storageQuota, bodies, signal: held.signal };
    await takeIn(records.store, copy, limits).finally(() => discard(copy));
    saves.keepSnapshot({ system: copy.system });
    saves.collectBy();
    events.add("snapshot-missing", `Template '${name}' had lost its snapshot, and has been built again.`);
  }

  get #isQuickToSend(): boolean {
    const { chunks, headVersion } = this.needs.records.store;
    const { manifest = [], data = [] } = headVersion ?? {};
    return chunks.fitIn(data, LIMITS.resentBytes) && chunks.fitIn(manifest, LIMITS.resentBytes / MANIFEST_WEIGHT);
  }

  /** Makes a snapshot's disk the head without looking at it, if it is known which version it holds. Says whether it did. */
  async #catchUp(held: Held, agent: AgentStatus): Promise<boolean> {
    const { records, disk, saves } = this.needs;
    const holds = saves.state.system?.holds;
    const { skip } = disk.selection;
    if (!holds || !agent.catchesUp || agent.disk !== holds.disk || holds.skip.join("\0") !== skip.join("\0"))
      return false;
    const lag = lagOf(records.store, holds.digest);
    if (!lag?.difference) return lag !== undefined;
    // Whatever a catch-up that failed has done, a comparison finds it.
    const result = await disk.catchUp(held, lag.difference).catch(() => held.signal.throwIfAborted());
    return result !== undefined && !result.leftOut?.count;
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
