import type { Platform } from "../../contracts/platform.ts";
import type { Received, Vault } from "../../contracts/vault.ts";
import { streamOf } from "../../protocol/bytes.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { misbehaved } from "../../protocol/reply.ts";
import type { Attachment } from "../../protocol/settings.ts";
import type { RestoreResult, SaveRequest, Selection } from "../../protocol/sync.ts";
import { within } from "../../protocol/waiting.ts";
import type { LoadOptions, Restored, RestoreOptions } from "../../store/conversations.ts";
import * as conversations from "../../store/conversations.ts";
import { EMPTY_VOLUME, localVault } from "../../store/vault.ts";
import type { Wire } from "../../store/wire.ts";
import { OWN_STORE } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { Agent } from "./agent.ts";
import type { Patience } from "./patience.ts";
import type { Pulse } from "./pulse.ts";
import type { Held } from "./turns.ts";

/** For a request that moves no files. */
const TELL_MS = 90_000;

export type RestoreMode = LoadOptions["mode"];
export type SaveManner = Pick<SaveRequest, "fullScan" | "periodic">;

interface Needs {
  records: RecordView;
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

  tell(held: Held, path: string, body: object, ms = TELL_MS): Promise<void> {
    const error = (): Error => misbehaved(`did not answer in ${ms / 1000} s`);
    return within(this.platform.clock, { ms, error, outer: held.signal }, (outer) => {
      const { signal, waitFor } = this.needs.pulse.watch(outer);
      return waitFor(this.needs.agent.tell(path, body, signal));
    });
  }

  /** Fills a new container's persisted directories from the head. */
  load(held: Held, mode: RestoreMode): Promise<RestoreResult> {
    const { skip } = this.#selection;
    return this.#transfer(held, OWN_STORE, (wire) => conversations.load(wire, this.#own, { mode, skip }));
  }

  /** Makes a volume's directory equal its head, and gives that version's number. */
  mount(held: Held, { name, path }: Attachment, mode: RestoreMode): Promise<RestoreResult & { version: number }> {
    const options = { mode, mount: path, skip: [] };
    return this.#transfer(held, name, (wire) => conversations.load(wire, this.#volume(name), options));
  }

  /** Removes a detached volume's files. */
  unmount(held: Held, { name, path }: Attachment): Promise<void> {
    return this.#transfer(held, name, (wire) => conversations.unload(wire, path));
  }

  /** Saves the persisted directories. */
  save(held: Held, manner: SaveManner): Promise<Received> {
    const options = { ...this.#selection, ...manner, quota: this.needs.records.settings.storageQuota };
    return this.#transfer(held, OWN_STORE, (wire) => conversations.save(wire, this.#own, options));
  }

  saveVolume(held: Held, { name, path }: Attachment, manner: SaveManner): Promise<Received> {
    const options = {
      roots: EMPTY_VOLUME.roots,
      exclude: [],
      mount: path,
      skip: [],
      ...manner,
      quota: LIMITS.storedBytes,
    };
    return this.#transfer(held, name, (wire) => conversations.save(wire, this.#volume(name), options));
  }

  /** Takes the running container back to a version, after saving the undo. */
  restore(held: Held, options: Pick<RestoreOptions, "version" | "restartServices" | "onHeadMoved">): Promise<Restored> {
    const { store, settings } = this.needs.records;
    const all = { ...this.#selection, ...options, quota: settings.storageQuota };
    return this.#transfer(held, OWN_STORE, (wire) => conversations.restoreInPlace(wire, store, all));
  }

  get #selection(): Selection {
    const { persist, exclude, volumes } = this.needs.records.settings;
    return { roots: persist, exclude, skip: volumes.map(({ path }) => path) };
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

  #transfer<T>(held: Held, store: string, conversation: (wire: Wire) => Promise<T>): Promise<T> {
    const { agent, pulse, patience } = this.needs;
    return patience.transfer(store, held.signal, ({ signal: outer, progress }) => {
      let seen: number | undefined;
      const { signal, waitFor } = pulse.watch(outer, {
        onStatus({ progress: count = 0 }) {
          if (count > (seen ?? count)) progress("work");
          seen = count;
        },
      });
      const { piecesOf } = this.platform.bodies;
      async function* counted(frames: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array> {
        for await (const piece of piecesOf(frames, signal)) {
          progress({ bytes: piece.length });
          yield piece;
        }
      }
      const through = (frames: ReadableStream<Uint8Array>): ReadableStream<Uint8Array> =>
        streamOf(counted(frames), () => void (frames.locked || frames.cancel().catch(() => {})));
      return waitFor(
        conversation({
          async post(path, body) {
            signal.throwIfAborted();
            const response = await agent.post(path, body instanceof ReadableStream ? through(body) : body, signal);
            return new Response(response.body && through(response.body));
          },
        }),
      );
    });
  }
}
