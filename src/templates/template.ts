import { describeSystem, filesOf, takeIn } from "../catalog/copy.ts";
import { NamedStore } from "../catalog/named-store.ts";
import { askPeer } from "../catalog/peer-calls.ts";
import type { Copy, TemplatePeer } from "../contracts/peers.ts";
import type { Platform } from "../contracts/platform.ts";
import type { TemplateInfo } from "../protocol/catalog.ts";
import { LIMITS } from "../protocol/limits.ts";
import { settingsWith } from "../protocol/setting-effects.ts";

type Label = Omit<Copy, "files"> & { createdAt: number; sandbox?: string };

/** A sandbox's files, settings and system as they were at one moment, for creating others from. */
export class Template implements TemplatePeer {
  readonly #kept: NamedStore<Label>;

  constructor(
    name: string,
    private readonly platform: Pick<Platform, "database" | "clock" | "peers" | "bodies">,
  ) {
    this.#kept = new NamedStore("template", name, platform);
  }

  async create(sandbox: string, checkpoint: string | undefined): Promise<TemplateInfo> {
    const { clock, peers, bodies } = this.platform;
    await this.#kept.create(async () => {
      const copy = await askPeer(clock, undefined, () => peers.sandbox(sandbox).copy(checkpoint));
      await takeIn(this.#kept.store, copy, { quota: LIMITS.storedBytes, bodies });
      return {
        createdAt: clock.now(),
        sandbox,
        settings: settingsWith("inTemplates", copy.settings),
        system: copy.system,
      };
    });
    return this.info();
  }

  async info(): Promise<TemplateInfo> {
    const { sandbox, settings, system } = this.#kept.requireLabel();
    return { ...this.#kept.describe(), sandbox, settings, system: describeSystem(system) };
  }

  async copy(): Promise<Copy> {
    const { settings, system } = this.#kept.requireLabel();
    const { store } = this.#kept;
    return { settings, system, files: filesOf(store, store.versions.head?.number) };
  }

  delete(): Promise<void> {
    return this.#kept.lock.run(() => {
      this.#kept.requireLabel();
      return this.#kept.wipe();
    });
  }
}
