import * as z from "zod";
import { type Deadline, within } from "../platform/waiting.ts";
import { failedWith, SandloftError } from "../protocol/errors.ts";
import { messageFrame } from "../protocol/frames.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { Attachment } from "../protocol/settings.ts";
import { type RestoreRequest, restorePlan, type Selection, SYNC_PATH } from "../protocol/sync.ts";
import type { Received } from "../store/transfer.ts";
import type { Agent } from "./agent.ts";
import type { Records } from "./record.ts";
import type { Peers } from "./shelves/peers.ts";
import { EMPTY_VOLUME, localVault, type Vault } from "./vault.ts";

/** A transfer may take as long as it needs, but not go this long without a sign of life. */
const STALL_MS = 90_000;
/** For a volume, whose transfers this object only passes on. It fits inside one alarm. */
const VOLUME_MS = 12 * 60_000;

type RestoreMode = "everything" | "differences" | "keepDisk";

/** Moves files between the container and the stores. The lifecycle decides when. */
export class Disk {
  constructor(
    private readonly agent: Agent,
    private readonly records: Records,
    private readonly peers: Peers,
  ) {}

  /** Fills a new container's disk. With `keepDisk` the disk is newer than the stores. */
  async load(keepDisk: boolean, signal: AbortSignal): Promise<void> {
    await this.restore(keepDisk ? "keepDisk" : "everything", signal);
    for (const volume of this.records.settings.volumes) {
      await this.mount(volume, keepDisk && !volume.readOnly ? "keepDisk" : "everything", signal);
    }
  }

  tell(path: string, body: object, outer: AbortSignal): Promise<void> {
    return this.#patiently(STALL_MS, outer, ({ signal }) => this.agent.tell(path, body, signal));
  }

  /** Makes the persisted directories equal the head. */
  async restore(mode: RestoreMode, outer: AbortSignal): Promise<void> {
    const { skip, ...selection } = this.#selection;
    const keeping = mode === "differences" ? selection : undefined;
    await this.#patiently(STALL_MS, outer, ({ signal, renew }) =>
      this.#restore(localVault(this.records.store, signal, renew), { skip, keeping }, mode, signal),
    );
  }

  /** Makes a volume's directory equal its head, and gives that version's number. */
  mount({ name, path }: Attachment, mode: RestoreMode, outer: AbortSignal): Promise<number> {
    return this.#patiently(VOLUME_MS, outer, ({ signal }) =>
      this.#restore(this.peers.volumeVault(name), { mount: path, skip: [] }, mode, signal),
    );
  }

  /** Removes a detached volume's files. */
  async unmount({ path }: Attachment, outer: AbortSignal): Promise<void> {
    const request: RestoreRequest = { mount: path, skip: [], version: EMPTY_VOLUME };
    await this.tell(SYNC_PATH.restore, new Blob([messageFrame(request)]).stream(), outer);
  }

  /** Saves the persisted directories and every volume that the sandbox writes. One that fails stops no other. */
  async save(outer: AbortSignal): Promise<Received> {
    const own = this.#patiently(STALL_MS, outer, ({ signal, renew }) =>
      this.#save(
        localVault(this.records.store, signal, renew),
        this.#selection,
        this.records.settings.storageQuota,
        signal,
      ),
    );
    await own.catch(() => {});
    const all = [...(await this.saveVolumes(outer)), await own];
    const sum = (key: "uploadedBytes" | "filesRead"): number => all.reduce((total, each) => total + each[key], 0);
    return { ...(await own), uploadedBytes: sum("uploadedBytes"), filesRead: sum("filesRead") };
  }

  async saveVolumes(outer: AbortSignal): Promise<Received[]> {
    const saves: Promise<Received>[] = [];
    for (const { name, path } of this.records.settings.volumes.filter(({ readOnly }) => !readOnly)) {
      const selection = { roots: EMPTY_VOLUME.roots, exclude: [], mount: path, skip: [] };
      const vault = this.peers.volumeVault(name);
      saves.push(
        this.#patiently(VOLUME_MS, outer, ({ signal }) => this.#save(vault, selection, LIMITS.storedBytes, signal)),
      );
      await Promise.allSettled(saves);
    }
    return Promise.all(saves);
  }

  get #selection(): Selection {
    const { persist, exclude, volumes } = this.records.settings;
    return { roots: persist, exclude, skip: volumes.map(({ path }) => path) };
  }

  #patiently<T>(ms: number, outer: AbortSignal, work: (deadline: Deadline) => Promise<T>): Promise<T> {
    const error = (): Error =>
      new SandloftError("AGENT_MISBEHAVED", `The container's agent was silent for ${ms / 1000} s.`);
    return within({ ms, error, outer }, work);
  }

  async #restore(
    vault: Vault,
    place: Pick<RestoreRequest, "mount" | "skip" | "keeping">,
    mode: RestoreMode,
    signal: AbortSignal,
  ): Promise<number> {
    const head = await vault.head();
    if (!head) return 0;
    const request = { ...place, keepDisk: mode === "keepDisk" };
    const restoreWith = async (only?: string[]): Promise<number> => {
      await this.agent.tell(SYNC_PATH.restore, await vault.send(head.number, request, only), signal);
      return head.number;
    };
    if (mode !== "differences") return restoreWith(request.keepDisk ? [] : undefined);
    const { needed } = await this.agent.ask(
      SYNC_PATH.plan,
      await vault.send(head.number, request, []),
      restorePlan,
      signal,
    );
    try {
      return await restoreWith(needed);
    } catch (error) {
      // A running process changed a file after the plan was made. With every chunk, any plan can be carried out.
      if (failedWith(error, "RESOURCE_BUSY")) return restoreWith();
      throw error;
    }
  }

  async #save(vault: Vault, selection: Selection, quota: number, signal: AbortSignal): Promise<Received> {
    const parent = (await vault.head())?.digest ?? null;
    const response = await this.agent.post(SYNC_PATH.save, { ...selection, parent }, signal);
    try {
      return await vault.receive(response.body as ReadableStream, { ...selection, parent, quota });
    } catch (error) {
      if (!failedWith(error, "QUOTA_EXCEEDED")) throw error;
      const largest = await this.agent.ask(SYNC_PATH.largest, selection, z.string().max(4096), signal);
      const remedy = 'Delete files or checkpoints, leave directories out with "exclude", or raise "storageQuota".';
      throw new SandloftError("QUOTA_EXCEEDED", `${error.message} The largest directories: ${largest}. ${remedy}`);
    }
  }
}
