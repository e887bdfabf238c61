import type { SandboxPlatform } from "../../contracts/platform.ts";
import { sealMounts, specOf } from "../../egress/mounts.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { Lock } from "../../protocol/lock.ts";
import type { Mount } from "../../protocol/mounts.ts";
import { isWithin } from "../../protocol/paths.ts";
import type { Settings, SettingsPatch } from "../../protocol/settings.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Setup } from "../lifecycle/setup.ts";
import { startOf } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { StoredSettings } from "../state/settings.ts";
import type { Call } from "./call.ts";

interface Needs {
  records: RecordView;
  settings: StoredSettings;
  runtime: Runtime;
  setup: Pick<Setup, "release">;
}

/** The other settings of the same change. */
interface Rest {
  settings: SettingsPatch;
  apply(): Promise<void>;
}

function invalid(message: string): SandloftError {
  return new SandloftError("VALIDATION_FAILED", message);
}

/** The setting `mounts`. A change that a running container cannot carry out is undone. */
export class Mounts {
  readonly #changes = new Lock();

  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "machine" | "config" | "tenant">,
  ) {}

  /** Refuses what this deployment could not mount, and seals the credentials. */
  asStored(mounts: Mount[], before: Mount[]): Mount[] {
    const { machine, config, tenant } = this.platform;
    if (mounts.length > 0) machine.requireProxy();
    for (const { bucket } of mounts.filter(({ endpoint }) => endpoint === undefined)) {
      if (tenant !== undefined)
        throw invalid("endpoint: is required, since a tenant cannot mount the Worker's own buckets.");
      if (!config.mountable.includes(bucket))
        throw invalid(
          `bucket: ${bucket} is not among the R2 bindings that can be mounted: ${config.mountable.join(", ") || "none"}.`,
        );
    }
    return sealMounts(mounts, before, config.secretsKeys);
  }

  check({ mounts, persist, volumes }: Pick<Settings, "mounts" | "persist" | "volumes">): void {
    if (mounts.length > LIMITS.mounts) throw invalid(`mounts: a sandbox has at most ${LIMITS.mounts}.`);
    for (const { path } of mounts) {
      const nested = mounts.find((other) => other.path !== path && isWithin(other.path, path));
      const covered =
        nested?.path ?? [...persist, ...volumes.map((each) => each.path)].find((each) => isWithin(each, path));
      if (covered)
        throw invalid(`mounts: ${path} would cover ${covered}, which is kept or mounted. Mount it inside or beside.`);
    }
  }

  /** Throws if one of these has not been mounted in the present container. */
  requireMounted(mounts: Mount[]): void {
    const errors = startOf(this.needs.records.live)?.mountErrors ?? {};
    const { path } = mounts.find((each) => errors[each.path]) ?? {};
    if (path) throw new SandloftError("MOUNT_FAILED", `${path} could not be mounted. ${errors[path]}`, { path });
  }

  async add(mount: Mount, { signal }: Call): Promise<void> {
    const edit = (present: Mount[]): Mount[] => [...present.filter(({ path }) => path !== mount.path), mount];
    this.#checked(edit(this.needs.records.settings.mounts));
    await this.needs.runtime.ready({ signal });
    await this.change(edit, { wanted: mount.path });
  }

  remove(path: string): Promise<void> {
    return this.change((present) => {
      if (present.some((each) => each.path === path)) return present.filter((each) => each.path !== path);
      throw new SandloftError("MOUNT_NOT_FOUND", `Nothing is mounted at ${path}.`, { path });
    });
  }

  /** What has changed has to mount, and so has the one at the path `wanted`. With `rest`, both are done or neither. */
  change(edit: (present: Mount[]) => Mount[], { wanted, rest }: { wanted?: string; rest?: Rest } = {}): Promise<void> {
    return this.#changes.run(async () => {
      const before = this.needs.records.settings.mounts;
      const after = this.#checked(edit(before), rest?.settings);
      const keyOf = (mount: Mount): string => JSON.stringify(specOf(mount));
      await this.#goTo(after);
      try {
        this.requireMounted(after.filter((each) => each.path === wanted || !before.map(keyOf).includes(keyOf(each))));
        await rest?.apply();
      } catch (error) {
        await this.#goTo(before);
        throw error;
      }
    });
  }

  #checked(given: Mount[], others: SettingsPatch = {}): Mount[] {
    const { settings } = this.needs.records;
    const mounts = this.asStored(given, settings.mounts);
    this.check({ mounts, persist: others.persist ?? settings.persist, volumes: others.volumes ?? settings.volumes });
    return mounts;
  }

  async #goTo(mounts: Mount[]): Promise<void> {
    const { settings, runtime, setup } = this.needs;
    await runtime.exclusively(async (held) => {
      await setup.release(held, mounts);
      settings.change({ mounts });
    });
    await runtime.applySettings();
  }
}
