import { Intake } from "../catalog/intake.ts";
import { NamedStore } from "../catalog/named-store.ts";
import { askPeer } from "../catalog/peer-calls.ts";
import type { VolumePeer, VolumeWriter } from "../contracts/peers.ts";
import type { Platform } from "../contracts/platform.ts";
import type { Frames, Incoming, Received, Resumable, Vault, VersionInfo } from "../contracts/vault.ts";
import type { VolumeInfo } from "../protocol/catalog.ts";
import { SandloftError } from "../protocol/errors.ts";
import type { ImportPart } from "../protocol/export.ts";
import { invalidExport } from "../protocol/export-reader.ts";
import { exportOf } from "../store/export.ts";
import { Import } from "../store/import.ts";
import { EMPTY_VOLUME, localVault } from "../store/vault.ts";

/** What a writer soon replaces is then never moved. */
const MOVE_AFTER_MS = 5 * 60_000;

/** A directory that outlives sandboxes. Its lease lasts for as long as the holder says that it has the volume attached. */
export class Volume implements VolumePeer {
  readonly #kept: NamedStore<{ createdAt: number; writer?: VolumeWriter }>;
  readonly #intake: Intake<VolumeInfo>;

  constructor(
    private readonly name: string,
    private readonly platform: Platform,
  ) {
    this.#intake = new Intake(platform);
    this.#kept = new NamedStore("volume", name, platform);
  }

  async create(): Promise<VolumeInfo> {
    await this.#kept.create(async () => {
      this.#kept.store.commit(EMPTY_VOLUME, null);
      return { createdAt: this.platform.clock.now() };
    });
    return this.info();
  }

  async info(): Promise<VolumeInfo> {
    const writer = (await this.#writer())?.sandboxId ?? null;
    return { ...this.#kept.describe(), version: (await this.head()).number, writer };
  }

  claim(writer: VolumeWriter): Promise<void> {
    return this.#kept.lock.run(async () => {
      if (this.#kept.requireLabel().writer?.objectId === writer.objectId) return;
      await this.#requireNoWriter("Detach it there, or attach it with readOnly.");
      this.#kept.relabel({ ...this.#kept.requireLabel(), writer });
    });
  }

  delete(): Promise<void> {
    return this.#kept.lock.run(async () => {
      await this.#requireNoWriter("Detach it first.");
      await this.#kept.delete();
    });
  }

  async head(toSave?: boolean): Promise<VersionInfo> {
    return (await this.#vault().head(toSave)) as VersionInfo;
  }

  async send(...args: Parameters<Vault["send"]>): ReturnType<Vault["send"]> {
    return this.#vault().send(...args);
  }

  async receive(
    frames: ReadableStream<Uint8Array>,
    incoming: Incoming,
    objectId: string,
  ): Promise<Received | Resumable> {
    if (this.#kept.requireLabel().writer?.objectId !== objectId) {
      throw new SandloftError("VOLUME_IN_USE", `Volume '${this.name}' has another writer now.`);
    }
    const received = await this.#vault().receive(frames, incoming);
    if (!("changed" in received && received.changed)) return received;
    this.#kept.store.collect();
    this.#kept.store.mover.moveBy(this.platform.clock.now() + MOVE_AFTER_MS);
    this.#kept.changed();
    return received;
  }

  async export(): Promise<Frames> {
    const header = { kind: "volume" as const, name: this.name, settings: {}, services: [], leftOut: [] };
    this.#kept.requireLabel();
    const { store } = this.#kept;
    return exportOf(store, { header, head: store.versions.head?.number, checkpoints: [] });
  }

  import(part: ImportPart, body: Frames): Promise<VolumeInfo | undefined> {
    return this.#intake.take(part, body, async (file) => {
      await this.#kept.create(async () => {
        const { store } = this.#kept;
        await (await Import.open(file, "volume")).into(store, store.mostBytes);
        const { roots, exclude } = store.headVersion ?? {};
        if (roots?.join() !== EMPTY_VOLUME.roots.join() || exclude?.length)
          throw invalidExport("holds no volume's files");
        store.collect(Number.POSITIVE_INFINITY);
        return { createdAt: this.platform.clock.now() };
      });
      return this.info();
    });
  }

  ring(): Promise<void> {
    return this.#kept.scheduler.ring();
  }

  #vault(): Vault {
    this.#kept.requireLabel();
    return localVault(this.#kept.store, this.platform.bodies.piecesOf);
  }

  async #writer(): Promise<VolumeWriter | undefined> {
    const { clock, peers } = this.platform;
    const { writer } = this.#kept.requireLabel();
    const stillWrites =
      writer &&
      (await askPeer(clock, undefined, () => peers.sandboxByObjectId(writer.objectId).writesVolume(this.name)));
    return stillWrites ? writer : undefined;
  }

  async #requireNoWriter(remedy: string): Promise<void> {
    const holder = (await this.#writer())?.sandboxId;
    if (holder === undefined) return;
    const message = `Volume '${this.name}' is held for writing by sandbox '${holder}'. ${remedy}`;
    throw new SandloftError("VOLUME_IN_USE", message, { holder });
  }
}
