import type { Platform } from "../contracts/platform.ts";
import { SandloftError } from "../protocol/errors.ts";
import { Lock } from "../protocol/lock.ts";
import { iso } from "../protocol/time.ts";
import { hasSchema, migrate, readMeta, writeMeta } from "../store/database.ts";
import { Store } from "../store/store.ts";

type Kind = "template" | "volume";

/** A template's or a volume's store, in an object of its own. It exists from the moment that its label is written. */
export class NamedStore<Label extends { createdAt: number }> {
  store: Store;
  readonly lock = new Lock();

  constructor(
    private readonly kind: Kind,
    readonly name: string,
    private readonly platform: Pick<Platform, "database" | "clock">,
  ) {
    this.store = new Store(platform.database, platform.clock);
  }

  /** Throws if there is no such template or volume. */
  requireLabel(): Label {
    const label = this.#stored();
    if (label) return label;
    const code = this.kind === "volume" ? "VOLUME_NOT_FOUND" : "TEMPLATE_NOT_FOUND";
    throw new SandloftError(code, `There is no ${this.kind} '${this.name}'.`);
  }

  relabel(label: Label): void {
    writeMeta(this.platform.database, this.kind, label);
  }

  describe(): { name: string; createdAt: string; storedBytes: number } {
    return { name: this.name, createdAt: iso(this.requireLabel().createdAt), storedBytes: this.store.storedBytes };
  }

  /** `fill` puts the first version in the store, and gives the label. */
  create(fill: () => Promise<Label>): Promise<void> {
    return this.lock.run(async () => {
      if (this.#stored()) {
        const message = `A ${this.kind} is already named '${this.name}'. Delete it first, or choose another name.`;
        throw new SandloftError(this.kind === "volume" ? "VOLUME_EXISTS" : "TEMPLATE_EXISTS", message);
      }
      // An earlier try may have been cut short.
      await this.wipe();
      migrate(this.platform.database);
      try {
        this.relabel(await fill());
      } catch (error) {
        await this.wipe();
        throw error;
      }
    });
  }

  async wipe(): Promise<void> {
    const { database, clock } = this.platform;
    this.store = new Store(database, clock);
    await database.deleteAll();
  }

  #stored(): Label | undefined {
    const { database } = this.platform;
    if (!hasSchema(database)) return undefined;
    migrate(database);
    return readMeta(database, this.kind);
  }
}
