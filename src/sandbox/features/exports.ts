import { z } from "zod";
import { Intake } from "../../catalog/intake.ts";
import { exportedSettings, SYSTEM_NOT_EXPORTED } from "../../catalog/left-out.ts";
import type { Platform } from "../../contracts/platform.ts";
import type { Frames } from "../../contracts/vault.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { EXPORT_TYPE } from "../../protocol/export.ts";
import type { importOperation } from "../../protocol/history.ts";
import { newSandboxId } from "../../protocol/ids.ts";
import type { Input } from "../../protocol/operation.ts";
import { validate } from "../../protocol/operation.ts";
import type { ServiceSpec } from "../../protocol/services.ts";
import type { Settings } from "../../protocol/settings.ts";
import { DEFAULT_SETTINGS } from "../../protocol/settings.ts";
import { exportOf } from "../../store/export.ts";
import { Import } from "../../store/import.ts";
import type { Collection } from "../state/collection.ts";
import type { RecordView } from "../state/records.ts";
import type { Call } from "./call.ts";
import type { Configuration, Fill } from "./configuration.ts";
import type { History } from "./history.ts";

interface Needs {
  records: RecordView;
  history: History;
  configuration: Configuration;
  services: Collection<ServiceSpec>;
}

export function sandboxExists(id: string): SandloftError {
  return new SandloftError("SANDBOX_EXISTS", `Sandbox '${id}' already exists. Use it, or choose another ID.`);
}

/** A sandbox as one file, and back. */
export class Exports {
  readonly #intake: Intake<string[]>;

  constructor(
    private readonly needs: Needs,
    platform: Pick<Platform, "clock" | "bodies">,
  ) {
    this.#intake = new Intake(platform);
  }

  async export(call: Call): Promise<Response> {
    const { records, history, services } = this.needs;
    const frames = await history.afterSave(call, ({ version }) => {
      const { store, current } = records;
      // What the class sets is part of the sandbox, and the class does not travel.
      const unusual = Object.entries(records.settings).filter(
        ([key, value]) => JSON.stringify(value) !== JSON.stringify(DEFAULT_SETTINGS[key as keyof Settings]),
      );
      const { settings, leftOut } = exportedSettings({ ...current.settings, ...Object.fromEntries(unusual) });
      if (current.saves.system || records.settings.keepSystem) leftOut.push(SYSTEM_NOT_EXPORTED);
      const header = { kind: "sandbox" as const, name: records.id, settings, services: services.values(), leftOut };
      return exportOf(store, { header, head: version, checkpoints: store.checkpoints.list() });
    });
    return new Response(frames, { headers: { "content-type": EXPORT_TYPE } });
  }

  /** Gives what the file says that it leaves out, once the last part is in. */
  import({ image, storageQuota, ...part }: Input<typeof importOperation>, body: Frames): Promise<string[] | undefined> {
    const { records, configuration } = this.needs;
    return this.#intake.take(part, body, async (file) => {
      validate(z.object({ id: newSandboxId }), { id: records.id });
      if (records.live) throw sandboxExists(records.id);
      const imported = await Import.open(file, "sandbox");
      const { services, leftOut } = imported.header;
      const given = exportedSettings(imported.header.settings).settings;
      const settings = { ...given, ...(image && { image }), ...(storageQuota && { storageQuota }) };
      const fill: Fill = (store, { quota, signal }) => imported.into(store, quota, signal);
      if (!(await configuration.create({ settings, services }, fill))) throw sandboxExists(records.id);
      return leftOut;
    });
  }
}
