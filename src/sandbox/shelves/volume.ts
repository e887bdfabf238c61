import { SandloftError } from "../../protocol/errors.ts";
import type { VolumeInfo } from "../../protocol/shelves.ts";
import type { Incoming, Received } from "../../store/transfer.ts";
import type { VersionInfo } from "../../store/versions.ts";
import { EMPTY_VOLUME, localVault, type Vault } from "../vault.ts";
import type { Peers } from "./peers.ts";
import { Shelf } from "./shelf.ts";

interface Writer {
  objectId: string;
  sandboxId: string;
}

/** A directory that outlives sandboxes. Its lease lasts for as long as the holder says that it has the volume attached. */
export class Volume extends Shelf<{ createdAt: number; writer?: Writer }> {
  constructor(ctx: DurableObjectState, peers: Peers) {
    super(ctx, peers, "volume");
  }

  async create(): Promise<VolumeInfo> {
    await this.stock(async () => {
      this.store.commit(EMPTY_VOLUME, null);
      return { createdAt: Date.now() };
    });
    return this.info();
  }

  async info(): Promise<VolumeInfo> {
    const writer = (await this.#writer())?.sandboxId ?? null;
    return { ...this.basics, version: (await this.head()).number, writer };
  }

  claim(writer: Writer): Promise<void> {
    return this.lock.run(async () => {
      if (this.label.writer?.objectId === writer.objectId) return;
      await this.#requireNoWriter("Detach it there, or attach it with readOnly.");
      this.label = { ...this.label, writer };
    });
  }

  delete(): Promise<void> {
    return this.lock.run(async () => {
      await this.#requireNoWriter("Detach it first.");
      await this.wipe();
    });
  }

  async head(): Promise<VersionInfo> {
    return this.label && (this.store.versions.head as VersionInfo);
  }

  async send(...args: Parameters<Vault["send"]>): ReturnType<Vault["send"]> {
    return this.label && localVault(this.store).send(...args);
  }

  async receive(frames: ReadableStream<Uint8Array>, incoming: Incoming, objectId: string): Promise<Received> {
    if (this.label.writer?.objectId !== objectId) {
      throw new SandloftError("VOLUME_IN_USE", `Volume '${this.name}' has another writer now.`);
    }
    const received = await localVault(this.store).receive(frames, incoming);
    if (received.changed) this.store.collect();
    return received;
  }

  async #writer(): Promise<Writer | undefined> {
    const { writer } = this.label;
    return writer && (await this.peers.sandboxByObjectId(writer.objectId).writesVolume(this.name)) ? writer : undefined;
  }

  async #requireNoWriter(remedy: string): Promise<void> {
    const holder = (await this.#writer())?.sandboxId;
    if (holder === undefined) return;
    throw new SandloftError(
      "VOLUME_IN_USE",
      `Volume '${this.name}' is held for writing by sandbox '${holder}'. ${remedy}`,
      { holder },
    );
  }
}
