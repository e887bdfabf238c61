import { LIMITS } from "../../protocol/limits.ts";
import type { TemplateInfo } from "../../protocol/shelves.ts";
import { describeSystem } from "../info.ts";
import { filesOf, plant, type Seed } from "../seed.ts";
import type { Peers } from "./peers.ts";
import { Shelf } from "./shelf.ts";

/** The settings that describe a machine's contents, as opposed to one sandbox's life. */
const INHERITED = ["persist", "exclude", "image", "size", "keepSystem", "env"];

export class Template extends Shelf<Omit<Seed, "files"> & { createdAt: number; sandbox?: string }> {
  constructor(ctx: DurableObjectState, peers: Peers) {
    super(ctx, peers, "template");
  }

  async create(sandbox: string, checkpoint: string | undefined): Promise<TemplateInfo> {
    await this.stock(async () => {
      const seed = await this.peers.sandbox(sandbox).seed(checkpoint);
      await plant(this.store, seed, LIMITS.storedBytes);
      const settings = Object.fromEntries(Object.entries(seed.settings).filter(([key]) => INHERITED.includes(key)));
      return { createdAt: Date.now(), sandbox, settings, system: seed.system };
    });
    return this.info();
  }

  async info(): Promise<TemplateInfo> {
    return {
      ...this.basics,
      sandbox: this.label.sandbox,
      settings: this.label.settings,
      system: describeSystem(this.label.system),
    };
  }

  async seed(): Promise<Seed> {
    const { settings, system } = this.label;
    return { settings, system, files: filesOf(this.store, this.store.versions.head?.number) };
  }

  async delete(): Promise<void> {
    await this.lock.run(async () => this.label && this.wipe());
  }
}
