import * as z from "zod";
import { localVault } from "../../catalog/local-vault.ts";
import type { Platform } from "../../contracts/platform.ts";
import type { Vault } from "../../contracts/vault.ts";
import { streamOf } from "../../protocol/bytes.ts";
import { failedWith, SandloftError } from "../../protocol/errors.ts";
import { messageFrame } from "../../protocol/frames.ts";
import { LIMITS } from "../../protocol/limits.ts";
import type { Attachment } from "../../protocol/settings.ts";
import type { RestoreRequest, Selection } from "../../protocol/sync.ts";
import { restorePlan, SYNC_PATH } from "../../protocol/sync.ts";
import { within } from "../../protocol/waiting.ts";
import type { Received } from "../../store/transfer.ts";
import { EMPTY_VOLUME } from "../../volumes/empty.ts";
import type { RecordView } from "../state/records.ts";
import type { Agent } from "./agent.ts";
import { misbehaved } from "./agent.ts";
import type { Patience, Transfer } from "./patience.ts";
import type { Pulse } from "./pulse.ts";
import type { Held } from "./turns.ts";

/** For a request that moves no files. */
const TELL_MS = 90_000;

export type RestoreMode = "everything" | "differences" | "keepDisk";

interface Needs {
  records: RecordView;
  agent: Agent;
  pulse: Pulse;
  patience: Patience;
}

/** Moves files between the container and the stores. The rest of the lifecycle decides when. */
export class Disk {
  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<Platform, "objectId" | "clock" | "peers" | "bodies">,
  ) {}

  tell(held: Held, path: string, body: object, ms = TELL_MS): Promise<void> {
    const error = (): Error => misbehaved(`did not answer in ${ms / 1000} s`);
    return within(this.platform.clock, { ms, error, outer: held.signal }, (outer) => {
      const { signal, waitFor } = this.needs.pulse.watch(outer);
      return waitFor(this.needs.agent.tell(path, body, signal));
    });
  }

  /** Makes the persisted directories equal the head. */
  async restore(held: Held, mode: RestoreMode): Promise<void> {
    const { skip, ...selection } = this.#selection;
    const keeping = mode === "differences" ? selection : undefined;
    await this.#transfer(held, (transfer) => this.#restore(this.#own(transfer), { skip, keeping }, mode, transfer));
  }

  /** Makes a volume's directory equal its head, and gives that version's number. */
  mount(held: Held, { name, path }: Attachment, mode: RestoreMode): Promise<number> {
    return this.#transfer(held, (transfer) =>
      this.#restore(this.#volume(name), { mount: path, skip: [] }, mode, transfer),
    );
  }

  /** Removes a detached volume's files. */
  async unmount(held: Held, { path }: Attachment): Promise<void> {
    const request: RestoreRequest = { mount: path, skip: [], version: EMPTY_VOLUME };
    await this.tell(held, SYNC_PATH.restore, new Blob([messageFrame(request)]).stream());
  }

  /** Saves the persisted directories. */
  save(held: Held): Promise<Received> {
    const { storageQuota } = this.needs.records.settings;
    return this.#transfer(held, (transfer) => this.#save(this.#own(transfer), this.#selection, storageQuota, transfer));
  }

  saveVolume(held: Held, { name, path }: Attachment): Promise<Received> {
    const selection = { roots: EMPTY_VOLUME.roots, exclude: [], mount: path, skip: [] };
    return this.#transfer(held, (transfer) => this.#save(this.#volume(name), selection, LIMITS.storedBytes, transfer));
  }

  get #selection(): Selection {
    const { persist, exclude, volumes } = this.needs.records.settings;
    return { roots: persist, exclude, skip: volumes.map(({ path }) => path) };
  }

  #own({ signal }: Transfer): Vault {
    return localVault(this.needs.records.store, this.platform.bodies, signal);
  }

  #volume(name: string): Vault {
    const volume = this.platform.peers.volume(name);
    return {
      head: () => volume.head(),
      send: (...args) => volume.send(...args),
      receive: (frames, incoming) => volume.receive(frames, incoming, this.platform.objectId),
    };
  }

  #transfer<T>(held: Held, work: (transfer: Transfer) => Promise<T>): Promise<T> {
    return this.needs.patience.transfer(held.signal, (transfer) => {
      const { signal, waitFor } = this.needs.pulse.watch(transfer.signal);
      return waitFor(work({ ...transfer, signal }));
    });
  }

  #counted(frames: ReadableStream<Uint8Array>, { signal, progress }: Transfer): ReadableStream<Uint8Array> {
    const pieces = this.platform.bodies.piecesOf(frames, signal);
    async function* counted(): AsyncGenerator<Uint8Array> {
      for await (const piece of pieces) {
        progress({ bytes: piece.length });
        yield piece;
      }
    }
    return streamOf(counted());
  }

  async #restore(
    vault: Vault,
    place: Pick<RestoreRequest, "mount" | "skip" | "keeping">,
    mode: RestoreMode,
    transfer: Transfer,
  ): Promise<number> {
    const { agent } = this.needs;
    const head = await vault.head();
    if (!head) return 0;
    const request = { ...place, keepDisk: mode === "keepDisk" };
    const frames = async (only?: string[]): Promise<ReadableStream> =>
      this.#counted(await vault.send(head.number, request, only), transfer);
    const restoreWith = async (only?: string[]): Promise<number> => {
      await agent.tell(SYNC_PATH.restore, await frames(only), transfer.signal);
      return head.number;
    };
    if (mode !== "differences") return restoreWith(request.keepDisk ? [] : undefined);
    const { needed } = await agent.ask(SYNC_PATH.plan, await frames([]), restorePlan, transfer.signal);
    try {
      return await restoreWith(needed);
    } catch (error) {
      // A running process changed a file after the plan was made. With every chunk, any plan can be carried out.
      if (failedWith(error, "RESOURCE_BUSY")) return restoreWith();
      throw error;
    }
  }

  async #save(vault: Vault, selection: Selection, quota: number, transfer: Transfer): Promise<Received> {
    const { agent } = this.needs;
    const { signal } = transfer;
    const parent = (await vault.head())?.digest ?? null;
    const response = await agent.post(SYNC_PATH.save, { ...selection, parent }, signal);
    try {
      return await vault.receive(this.#counted(response.body as ReadableStream, transfer), {
        ...selection,
        parent,
        quota,
      });
    } catch (error) {
      if (!failedWith(error, "QUOTA_EXCEEDED")) throw error;
      const largest = await agent.ask(SYNC_PATH.largest, selection, z.string().max(4096), signal);
      const remedy = 'Delete files or checkpoints, leave directories out with "exclude", or raise "storageQuota".';
      throw new SandloftError("QUOTA_EXCEEDED", `${error.message} The largest directories: ${largest}. ${remedy}`);
    }
  }
}
