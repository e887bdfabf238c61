import type { SettingsPatch } from "../../protocol/settings.ts";
import type { RecordView, Writer } from "./records.ts";

/** The owner of the settings that are stored. Callers' changes have been checked before they come here. */
export class StoredSettings {
  constructor(
    private readonly records: RecordView,
    private readonly write: Writer<"settings">,
  ) {}

  replace(settings: SettingsPatch): void {
    this.write(settings);
  }

  /** A setting that is given as undefined goes back to its default. */
  change(changes: SettingsPatch): void {
    const all = Object.entries({ ...this.records.current.settings, ...changes });
    this.write(Object.fromEntries(all.filter(([, value]) => value !== undefined)));
  }

  detach(volume: string): void {
    this.change({ volumes: this.records.settings.volumes.filter(({ name }) => name !== volume) });
  }
}
