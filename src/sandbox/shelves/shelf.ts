import { systemClock } from "../../cloudflare/clock.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { Lock } from "../../protocol/lock.ts";
import { hasSchema, migrate, readMeta, writeMeta } from "../../store/database.ts";
import { Store } from "../../store/store.ts";
import { iso } from "../info.ts";
import type { Peers } from "./peers.ts";

/** A store in an object of its own, with a label. It exists from the moment that its label is written. */
export class Shelf<Label extends { createdAt: number }> {
  protected store: Store;
  protected readonly lock = new Lock();

  constructor(
    private readonly ctx: DurableObjectState,
    protected readonly peers: Peers,
    private readonly kind: "template" | "volume",
  ) {
    this.store = new Store(ctx.storage, systemClock);
  }

  protected get name(): string {
    return (this.ctx.id.name ?? "").replace(/^[^:]*:/, "");
  }

  protected get label(): Label {
    const label = this.#stored();
    if (label) return label;
    throw new SandloftError(
      this.kind === "volume" ? "VOLUME_NOT_FOUND" : "TEMPLATE_NOT_FOUND",
      `There is no ${this.kind} '${this.name}'.`,
    );
  }

  protected set label(label: Label) {
    writeMeta(this.ctx.storage, this.kind, label);
  }

  protected get basics(): { name: string; createdAt: string; storedBytes: number } {
    return { name: this.name, createdAt: iso(this.label.createdAt), storedBytes: this.store.storedBytes };
  }

  /** `fill` puts the first version in the store, and gives the label. */
  protected stock(fill: () => Promise<Label>): Promise<void> {
    return this.lock.run(async () => {
      if (this.#stored()) {
        const message = `A ${this.kind} is already named '${this.name}'. Delete it first, or choose another name.`;
        throw new SandloftError(this.kind === "volume" ? "VOLUME_EXISTS" : "TEMPLATE_EXISTS", message);
      }
      // An earlier try may have been cut short.
      await this.wipe();
      migrate(this.ctx.storage);
      try {
        this.label = await fill();
      } catch (error) {
        await this.wipe();
        throw error;
      }
    });
  }

  protected async wipe(): Promise<void> {
    this.store = new Store(this.ctx.storage, systemClock);
    await this.ctx.storage.deleteAll();
  }

  #stored(): Label | undefined {
    if (!hasSchema(this.ctx.storage)) return undefined;
    migrate(this.ctx.storage);
    return readMeta(this.ctx.storage, this.kind);
  }
}
