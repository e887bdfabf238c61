import type { Platform } from "../../contracts/platform.ts";
import type { Frames, Received, Vault } from "../../contracts/vault.ts";
import { encodeText, streamOf } from "../../protocol/bytes.ts";
import { hashOf } from "../../protocol/codec.ts";
import { failedWith, messageOf, SandloftError } from "../../protocol/errors.ts";
import { MiB } from "../../protocol/limits.ts";
import type { Hold } from "../../protocol/memory.ts";
import { memory, UNCOUNTED_BYTES } from "../../protocol/memory.ts";
import { misbehaved } from "../../protocol/reply.ts";
import type { Attachment } from "../../protocol/settings.ts";
import type { Inspection, InspectRequest, RestoreResult, SaveRequest, Selection } from "../../protocol/sync.ts";
import { inspection, restoreResult, SYNC_PATH } from "../../protocol/sync.ts";
import { within } from "../../protocol/waiting.ts";
import type { Lag } from "../../store/catch-up.ts";
import { framesOf } from "../../store/catch-up.ts";
import type { EditOptions, LoadOptions, Restored, RestoreOptions } from "../../store/conversations.ts";
import * as conversations from "../../store/conversations.ts";
import { EMPTY_VOLUME, localVault } from "../../store/vault.ts";
import type { Wire } from "../../store/wire.ts";
import { ask } from "../../store/wire.ts";
import { OWN_STORE } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { Agent } from "./agent.ts";
import type { Patience } from "./patience.ts";
import type { Pulse } from "./pulse.ts";
import type { Run } from "./run.ts";
import type { Held } from "./turns.ts";

/** For a request that moves no files. */
const TELL_MS = 90_000;
/** Past this, a snapshot is cheaper than finding out that none is needed. */
const INSPECT_MS = 20_000;

export type RestoreMode = LoadOptions["mode"];
/** `again`: an earlier try broke off. */
type Conversation<T> = (wire: Wire, again: boolean) => Promise<T>;
export type SaveManner = Pick<SaveRequest, "fullScan" | "periodic">;

/** A transfer that breaks off is tried again at once, if it had moved this much, and up to this many times in all. */
const RESUME = { afterBytes: MiB, tries: 20 };
/** A frame, and the pieces that it is made of. */
const TRANSFER_BYTES = 2 * MiB;

/** The mode that goes on from a load that broke off. */
export function resumed(mode: RestoreMode): RestoreMode {
  return mode === "everything" ? "differences" : mode;
}

export function nameOfSelection({ roots, exclude, skip }: Selection): string {
  return hashOf(encodeText(JSON.stringify([roots, exclude, skip]))).slice(0, 32);
}

/** The wire or a volume's object failed, or a stream was cut short, which the runtime shows as one that ended. */
function brokeOff(error: unknown): boolean {
  return (
    !(error instanceof SandloftError) || failedWith(error, "OPERATION_INTERRUPTED", "AGENT_MISBEHAVED", "RESOURCE_BUSY")
  );
}

/** The agent sees only that the frames have stopped, so its own error would not name the cause. */
function notRead(cause: unknown): SandloftError {
  if (cause instanceof SandloftError) return cause;
  return new SandloftError("RESTORE_FAILED", `The saved files could not be read: ${messageOf(cause)}`);
}

interface Needs {
  records: RecordView;
  run: Run;
  agent: Agent;
  pulse: Pulse;
  patience: Patience;
}

/** Joins the container to the stores, and keeps each transfer to its time. The rest of the lifecycle decides when. */
export class Disk {
  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<Platform, "objectId" | "clock" | "peers" | "bodies">,
  ) {}

  tell(held: Held, path: string, body: object, ms = TELL_MS): Promise<unknown> {
    const error = (): Error => misbehaved(`did not answer in ${ms / 1000} s`);
    return within(this.platform.clock, { ms, error, outer: held.signal }, (outer) => {
      const { signal, waitFor } = this.needs.pulse.watch(outer);
      return waitFor(this.needs.agent.tell(path, body, signal));
    });
  }

  /** Fills a new container's persisted directories from the head. */
  load(held: Held, mode: RestoreMode): Promise<RestoreResult> {
    const { skip } = this.selection;
    return this.#transfer(held, OWN_STORE, (wire, again) =>
      conversations.load(wire, this.#own, { mode: again ? resumed(mode) : mode, skip }),
    );
  }

  catchUp(held: Held, difference: NonNullable<Lag["difference"]>): Promise<RestoreResult> {
    const frames = (): Frames => framesOf(this.needs.records.store, difference, this.selection.skip);
    return this.#transfer(held, OWN_STORE, (wire) => ask(wire, SYNC_PATH.catchUp, frames(), restoreResult), 1);
  }

  /** Nothing if the agent does not say in time. */
  inspect(held: Held, scan: boolean): Promise<Inspection | undefined> {
    const request: InspectRequest = { ...this.selection, scan };
    const limit = { ms: INSPECT_MS, error: () => misbehaved("was slow to scan the disk"), outer: held.signal };
    return within(this.platform.clock, limit, (signal) =>
      this.needs.agent.ask(SYNC_PATH.inspect, request, inspection, signal),
    ).catch(() => void held.signal.throwIfAborted());
  }

  /** Makes a volume's directory equal its head, and gives that version's number. */
  mount(held: Held, { name, path }: Attachment, mode: RestoreMode): Promise<RestoreResult & { version: number }> {
    return this.#transfer(held, name, (wire, again) =>
      conversations.load(wire, this.#volume(name), { mode: again ? resumed(mode) : mode, mount: path, skip: [] }),
    );
  }

  /** Removes a detached volume's files. */
  unmount(held: Held, { name, path }: Attachment): Promise<void> {
    return this.#transfer(held, name, (wire) => conversations.unload(wire, path));
  }

  /** Saves the persisted directories. */
  async save(held: Held, manner: SaveManner): Promise<Received> {
    await this.#introduce(held);
    const options = { ...this.selection, ...manner, quota: this.needs.records.settings.storageQuota };
    return this.#transfer(held, OWN_STORE, (wire) => conversations.save(wire, this.#own, options));
  }

  saveVolume(held: Held, { name, path }: Attachment, manner: SaveManner): Promise<Received> {
    const options = {
      roots: EMPTY_VOLUME.roots,
      exclude: [],
      mount: path,
      skip: [],
      ...manner,
      quota: this.needs.records.store.mostBytes,
    };
    return this.#transfer(held, name, (wire) => conversations.save(wire, this.#volume(name), options));
  }

  /** Takes the running container back to a version, after saving the undo. */
  async restore(
    held: Held,
    options: Pick<RestoreOptions, "version" | "restartServices" | "note" | "onHeadMoved">,
  ): Promise<Restored> {
    await this.#introduce(held);
    const { store, settings } = this.needs.records;
    const all = { ...this.selection, ...options, quota: settings.storageQuota };
    return this.#transfer(held, OWN_STORE, (wire) => conversations.restoreInPlace(wire, store, all), 1);
  }

  /** The same for some paths. */
  async edit(held: Held, options: Omit<EditOptions, keyof Selection | "quota">): Promise<Restored> {
    await this.#introduce(held);
    const { store, settings } = this.needs.records;
    const all = { ...this.selection, ...options, quota: settings.storageQuota };
    return this.#transfer(held, OWN_STORE, (wire) => conversations.editInPlace(wire, store, all), 1);
  }

  get selection(): Selection {
    const { persist, exclude, volumes } = this.needs.records.settings;
    return { roots: persist, exclude, skip: volumes.map(({ path }) => path) };
  }

  /** Tells an agent what its snapshot's disk holds. Only a save needs that, so a start does not wait for it. */
  async #introduce(held: Held): Promise<void> {
    const { run } = this.needs;
    if (!run.start.unread) return;
    await this.load(held, "sinceOpening");
    run.amend({ unread: undefined });
  }

  get #own(): Vault {
    return localVault(this.needs.records.store);
  }

  #volume(name: string): Vault {
    const volume = this.platform.peers.volume(name);
    return {
      head: (...args) => volume.head(...args),
      send: (...args) => volume.send(...args),
      receive: (frames, incoming) => volume.receive(frames, incoming, this.platform.objectId),
    };
  }

  #transfer<T>(held: Held, store: string, conversation: Conversation<T>, tries = RESUME.tries): Promise<T> {
    const { pulse, patience } = this.needs;
    return patience.transfer(store, held.signal, async ({ signal: outer, progress }) => {
      let seen: number | undefined;
      const { signal, waitFor } = pulse.watch(outer, {
        onStatus({ progress: count = 0 }) {
          if (count > (seen ?? count)) progress("work");
          seen = count;
        },
      });
      let [counted, over]: [Hold | undefined, boolean] = [undefined, false];
      try {
        for (let attempt = 1; ; attempt++) {
          let moved = 0;
          let unread: unknown;
          const onUnread = (error: unknown): void => {
            unread ??= error;
          };
          const wire = this.#wire(signal, onUnread, (bytes) => {
            progress({ bytes });
            moved += bytes;
            if (moved > UNCOUNTED_BYTES && !over) counted ??= memory.count(TRANSFER_BYTES);
          });
          try {
            return await waitFor(conversation(wire, attempt > 1));
          } catch (error) {
            if (signal.aborted) throw error;
            if (attempt >= tries || moved < RESUME.afterBytes || !brokeOff(error))
              throw unread ? notRead(unread) : error;
          }
        }
      } finally {
        over = true;
        (counted as Hold | undefined)?.release();
      }
    });
  }

  #wire(signal: AbortSignal, onUnread: (error: unknown) => void, onMoved: (bytes: number) => void): Wire {
    const { piecesOf } = this.platform.bodies;
    async function* counted(frames: Frames, onBreak?: typeof onUnread): AsyncGenerator<Uint8Array> {
      try {
        for await (const piece of piecesOf(frames, signal)) {
          onMoved(piece.length);
          yield piece;
        }
      } catch (error) {
        onBreak?.(error);
        throw error;
      }
    }
    const through = (frames: Frames, onBreak?: typeof onUnread): Frames =>
      streamOf(counted(frames, onBreak), () => void (frames.locked || frames.cancel().catch(() => {})));
    return {
      post: async (path, body) => {
        signal.throwIfAborted();
        const response = await this.needs.agent.post(
          path,
          body instanceof ReadableStream ? through(body, onUnread) : body,
          signal,
        );
        return new Response(response.body && through(response.body));
      },
    };
  }
}
