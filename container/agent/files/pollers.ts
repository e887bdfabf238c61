import { randomName } from "../../../src/protocol/bytes.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import type { ChangeEvent, WatchInput } from "../../../src/protocol/files.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { Watcher } from "./watcher.ts";

interface Poller {
  path: string;
  events: ChangeEvent[];
  watcher: Watcher;
  stopped?: string;
}

/** Watches that keep their events until they are asked for. */
export class Pollers {
  readonly #all = new Map<string, Poller>();

  create(path: string, options: WatchInput): string {
    const watcher = new Watcher(path, options, (event) => {
      if (event.type === "event" && poller.events.push(event) < LIMITS.listEntries) return;
      poller.stopped = event.type === "stopped" ? event.reason : "Changes came faster than they were asked for.";
      watcher.close();
    });
    const poller: Poller = { path, events: [], watcher };
    const id = `watch-${randomName(10)}`;
    this.#all.set(id, poller);
    return id;
  }

  /** Each event is given once. A watch that has stopped says why, and is then forgotten. */
  take(id: string): Omit<Poller, "watcher"> {
    const { path, events, stopped } = this.#find(id);
    if (stopped) this.delete(id);
    return { path, events: events.splice(0), stopped };
  }

  delete(id: string): void {
    this.#find(id).watcher.close();
    this.#all.delete(id);
  }

  #find(id: string): Poller {
    const poller = this.#all.get(id);
    if (poller) return poller;
    throw new SandloftError("WATCH_NOT_FOUND", `Watch ${id} not found. Watches end when a sandbox sleeps.`);
  }
}
