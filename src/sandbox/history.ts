import { concat, encodeText, randomName, streamOf } from "../protocol/bytes.ts";
import type { Effects } from "../protocol/commands.ts";
import type { SandboxInfo, SaveResult } from "../protocol/control.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import type { E2bFacts } from "../protocol/fleet.ts";
import type { Checkpoint, Diff } from "../protocol/history.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { SettingsPatch } from "../protocol/settings.ts";
import { encodeEvent } from "../protocol/sse.ts";
import { EVENT_STREAM } from "../protocol/wire.ts";
import { diff } from "../store/diff.ts";
import { SavedTree } from "../store/saved-tree.ts";
import type { Lifecycle } from "./lifecycle.ts";
import { containerLost } from "./loss.ts";
import type { Parts } from "./parts.ts";
import { COLLECT_AFTER_MS, takeSnapshot } from "./saver.ts";
import { filesOf, type Seed } from "./seed.ts";

/** Saves that callers ask for, and all that is built on them: checkpoints, restores, diffs and copies. */
export class History {
  constructor(
    private readonly parts: Parts,
    private readonly lifecycle: Lifecycle,
  ) {}

  save(): Promise<SaveResult> {
    return this.#afterSave((result) => result);
  }

  async checkpoint(kind: Checkpoint["kind"], name?: string): Promise<Checkpoint & SaveResult> {
    if (kind === "manual") this.parts.records.store.checkpoints.checkRoom(name);
    // Only a container knows what the image puts in the directories.
    if (!this.parts.records.store.versions.head) await this.parts.activity.during(() => this.lifecycle.ready());
    return this.#afterSave((result) => ({ ...result, ...this.#name(kind, name) }));
  }

  deleteCheckpoint(reference: string): void {
    const { records } = this.parts;
    records.store.checkpoints.delete(reference);
    records.update({ collectAt: Math.min(records.current.collectAt ?? Number.POSITIVE_INFINITY, Date.now() + 1000) });
  }

  async restore(reference: string): Promise<{ restored: Checkpoint; undo: Checkpoint }> {
    const { records, disk, events, activity } = this.parts;
    records.store.checkpoints.find(reference);
    await this.#wakeIfRescued();
    return activity.during(() =>
      this.lifecycle.undisturbed(async (signal) => {
        await this.lifecycle.save(signal);
        const { store } = records;
        const restored = store.checkpoints.find(reference);
        const version = store.versions.get(restored.version);
        const undo = this.#name("undo");
        // The head moves first. Whatever then befalls the container, the next one begins at the checkpoint.
        store.versions.append(version);
        records.update({ collectAt: records.current.collectAt ?? Date.now() + COLLECT_AFTER_MS });
        events.add("restored", `Checkpoint ${restored.name ?? restored.id}. Restore ${undo.id} to undo it.`);
        if (records.current.state === "running")
          await this.lifecycle.rewrite(() => disk.restore("differences", signal));
        return { restored, undo };
      }),
    );
  }

  async diff(from: string, to: string | undefined, passive = false): Promise<Diff> {
    const { store } = this.parts.records;
    const treeOf = (number: number): SavedTree | undefined =>
      number ? new SavedTree(store, store.versions.get(number)) : undefined;
    const since = (number: number): Diff => diff(treeOf(store.checkpoints.find(from).version), treeOf(number));
    store.checkpoints.find(from);
    return to === undefined
      ? this.#afterSave(({ version }) => since(version), passive)
      : since(store.checkpoints.find(to).version);
  }

  /** The files of a checkpoint or of the present, with the system as it is now, for a fork or a template. */
  async seed(reference: string | undefined): Promise<Seed> {
    const { records } = this.parts;
    const seedOf = async (number: number, signal: AbortSignal): Promise<Seed> => {
      if (
        records.settings.keepSystem &&
        records.current.state === "running" &&
        !(await takeSnapshot(this.parts, "system", signal))
      ) {
        throw new SandloftError("SAVE_FAILED", "The platform took no snapshot of the system. The events say why.");
      }
      const { settings, system } = records.current;
      return { settings, system, files: filesOf(records.store, number) };
    };
    if (reference === undefined) return this.#afterSave(({ version }, signal) => seedOf(version, signal));
    return this.lifecycle.exclusively((signal) => seedOf(records.store.checkpoints.find(reference).version, signal));
  }

  async fork(
    id: string | undefined,
    checkpoint: string | undefined,
    overrides: SettingsPatch,
    e2b?: E2bFacts,
  ): Promise<SandboxInfo> {
    const seed = await this.seed(checkpoint);
    const { expiresAt: _, volumes, ...settings } = seed.settings;
    // A volume has one writer, and that is the source.
    const readers = volumes && { volumes: volumes.map((volume) => ({ ...volume, readOnly: true })) };
    const creation = {
      settings: overrides,
      e2b,
      host: this.parts.records.current.host,
      seed: { ...seed, settings: { ...settings, ...readers } },
    };
    return this.parts.peers
      .sandbox(id ?? randomName(LIMITS.generatedId), overrides.locationHint ?? settings.locationHint)
      .createAsleep(creation);
  }

  async refreshVolume(name: string): Promise<{ version: number }> {
    const { records, disk, peers } = this.parts;
    return this.lifecycle.undisturbed(async (signal) => {
      const volume = records.settings.volumes.find((each) => each.name === name);
      if (!volume) throw new SandloftError("VOLUME_NOT_FOUND", `Volume '${name}' is not attached to this sandbox.`);
      let { number: version } = await peers.volume(name).head();
      if (volume.readOnly && records.current.state === "running")
        version = await disk.mount(volume, "differences", signal);
      return { version };
    });
  }

  /** Runs a command between a checkpoint and a save, and adds the difference to its result. */
  async around(run: () => Promise<Response>): Promise<Response> {
    await this.parts.activity.during(() => this.lifecycle.ready());
    const { id } = await this.checkpoint("exec");
    const response = await run();
    if (!response.ok || !response.body) return response;
    // The command has run, so its result must arrive even if the save fails.
    const effects = (): Promise<Effects> =>
      this.diff(id, undefined).then(
        (changes) => ({ checkpoint: id, changes }),
        (error) => ({ checkpoint: id, changesError: messageOf(error) }),
      );
    const reader = response.body.getReader();
    const isEvents = response.headers.get("content-type") === EVENT_STREAM;
    async function* body(): AsyncGenerator<Uint8Array> {
      // Both buffered forms begin with a JSON object. Splicing fields in saves parsing 24 MiB of output.
      let opening = isEvents ? undefined : encodeText(`${JSON.stringify(await effects()).slice(0, -1)},`);
      for (let next = await reader.read(); !next.done; next = await reader.read()) {
        yield opening ? concat([opening, next.value.subarray(1)]) : next.value;
        opening = undefined;
      }
      if (isEvents) yield encodeEvent({ type: "changes", ...(await effects()) });
    }
    const headers = new Headers(response.headers);
    headers.delete("content-length");
    return new Response(
      streamOf(body(), () => void reader.cancel().catch(() => {})),
      { headers },
    );
  }

  /** A sleeper's files are all in the store, unless its last save failed. */
  async #wakeIfRescued(): Promise<void> {
    if (this.parts.records.current.rescue) await this.lifecycle.ready();
  }

  /** Saves, and runs `next` before anything else can move the head. */
  async #afterSave<T>(next: (result: SaveResult, signal: AbortSignal) => T | Promise<T>, passive = false): Promise<T> {
    const { records, activity } = this.parts;
    if (passive) return this.lifecycle.exclusively(async (signal) => next(await this.lifecycle.save(signal), signal));
    await this.#wakeIfRescued();
    return activity.during(() =>
      this.lifecycle.exclusively(async (signal) => {
        const { lostChanges, state } = records.current;
        try {
          // Success would vouch for writes that went down with the container.
          if (lostChanges && state === "asleep") throw containerLost();
          const { leaving: _, ...result } = await this.lifecycle.save(signal);
          return await next({ ...result, lostChanges }, signal);
        } finally {
          if (records.live?.lostChanges) records.update({ lostChanges: undefined });
        }
      }),
    );
  }

  #name(kind: Checkpoint["kind"], name?: string): Checkpoint {
    const { store } = this.parts.records;
    const { head } = store.versions;
    if (!head) throw containerLost();
    return store.checkpoints.add(head.number, kind, name);
  }
}
