import { randomName } from "../../../src/protocol/bytes.ts";
import type { Changes, WatchInput } from "../../../src/protocol/files.ts";
import { Watcher } from "./watcher.ts";

const LAPSE_MS = 10 * 60_000;
/** The kernel has queued every earlier change by now; this lets the watcher read them. */
const CATCH_UP_MS = 3;

interface Tracker {
  id: string;
  count: number;
  lapse: NodeJS.Timeout;
}

/** Counts the changes under directories that callers ask about, for as long as they keep asking. */
export class ChangeTrackers {
  readonly #boot = randomName(8);
  readonly #all = new Map<string, Tracker>();

  async check(path: string, options: WatchInput, since: string | undefined): Promise<Changes> {
    await Bun.sleep(CATCH_UP_MS);
    const key = JSON.stringify([
      path,
      options.recursive ?? true,
      options.attributes ?? false,
      options.include?.toSorted(),
      options.exclude?.toSorted(),
    ]);
    const tracker = this.#all.get(key) ?? this.#track(key, path, options);
    tracker.lapse.refresh();
    const version = `${this.#boot}:${tracker.id}:${tracker.count}`;
    if (since === undefined || since === version) return { status: "unchanged", version };
    const [boot, id] = since.split(":");
    if (boot === this.#boot && id === tracker.id) return { status: "changed", version };
    return { status: "resync", version, reason: boot === this.#boot ? "expired" : "restarted" };
  }

  #track(key: string, path: string, options: WatchInput): Tracker {
    const drop = (): void => {
      clearTimeout(tracker.lapse);
      watcher.close();
      this.#all.delete(key);
    };
    const watcher = new Watcher(path, options, (event) => (event.type === "event" ? tracker.count++ : drop()));
    const tracker: Tracker = { id: randomName(8), count: 0, lapse: setTimeout(drop, LAPSE_MS).unref() };
    this.#all.set(key, tracker);
    return tracker;
  }
}
