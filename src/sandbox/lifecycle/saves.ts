import type { Clock } from "../../contracts/clock.ts";
import type { Received } from "../../contracts/vault.ts";
import type { SaveResult } from "../../protocol/control.ts";
import { toMs } from "../../protocol/duration.ts";
import { messageOf, SandloftError } from "../../protocol/errors.ts";
import { hasEffect } from "../../protocol/setting-effects.ts";
import type { Attachment, Settings, SettingsPatch } from "../../protocol/settings.ts";
import type { LeftOut } from "../../protocol/sync.ts";
import { MOST_NAMED } from "../../protocol/sync.ts";
import { earliest } from "../../protocol/time.ts";
import { lagOf } from "../../store/catch-up.ts";
import { nextSaveIn } from "../../store/conversations.ts";
import { pauseOf } from "../../store/transfer.ts";
import type { Activity, OnCaller } from "../state/activity.ts";
import type { Events } from "../state/events.ts";
import type { SaveState } from "../state/record.ts";
import { OWN_STORE, startOf } from "../state/record.ts";
import type { RecordView, Writer } from "../state/records.ts";
import type { Disk, SaveManner } from "./disk.ts";
import type { Held } from "./turns.ts";

/** Collection deletes rows, which are billed, so it waits to take several saves' garbage at once. */
const COLLECT_AFTER_MS = 5 * 60_000;
const LONGEST_RETRY_MS = 5 * 60_000;
/** A destroy that comes this soon after one was refused is meant in spite of that. */
const REFUSAL_COUNTS_MS = 3_600_000;

export type Saved = SaveResult & { leaving?: boolean };

export function containerLost(): SandloftError {
  const message = "The container was lost. Its files are back at the last save, and the next call starts a new one.";
  return new SandloftError("CONTAINER_LOST", message);
}

export function writableVolumes({ volumes }: Settings): Attachment[] {
  return volumes.filter(({ readOnly }) => !readOnly);
}

function mergeLeftOut(all: Received[]): LeftOut | undefined {
  const count = all.reduce((sum, { leftOut }) => sum + (leftOut?.count ?? 0), 0);
  return count > 0
    ? { count, paths: all.flatMap(({ leftOut }) => leftOut?.paths ?? []).slice(0, MOST_NAMED) }
    : undefined;
}

interface Needs {
  records: RecordView;
  events: Events;
  activity: Activity;
  disk: Disk;
}

/** The one owner of the state of saves: when the next is due, whether they fail, what was lost, and the snapshots. */
export class Saves {
  /** Goes up with every use of the container, so that a save can tell whether one came while it ran. */
  #uses = 0;
  #calls = 0;
  readonly #leftOut = new Map<string, string>();

  constructor(
    private readonly needs: Needs,
    private readonly write: Writer<"saves">,
    private readonly clock: Clock,
  ) {}

  get state(): SaveState {
    return this.needs.records.stored?.saves ?? {};
  }

  /** The head, as the result of a save that had nothing to do. */
  get head(): SaveResult {
    const { store } = this.needs.records;
    return {
      version: store.versions.head?.number ?? 0,
      storedBytes: store.storedBytes,
      uploadedBytes: 0,
      filesRead: 0,
    };
  }

  /** Makes sure that a save is due. Call it before the container hears anything that could change its disk. */
  noteUse(): void {
    this.#uses++;
    const record = this.needs.records.live;
    if (!startOf(record) || this.state.dueAt !== undefined) return;
    // While saves are failing, as after a rescue, a sleep waits for the next try.
    const retryAt = this.state.failing && this.clock.now() + LONGEST_RETRY_MS;
    this.#change({ dueAt: earliest(this.#nextAt, retryAt) });
  }

  /** Counts as activity, and as a use of the container, for as long as `call` takes. */
  async whileUsing<T>(call: (onCaller: OnCaller) => Promise<T>): Promise<T> {
    this.#calls++;
    this.noteUse();
    try {
      return await this.needs.activity.during(call);
    } finally {
      this.#calls--;
    }
  }

  /** The settings have changed. */
  follow(changes: SettingsPatch): void {
    const { dueAt } = this.state;
    if (dueAt !== undefined && changes.saveEvery !== undefined) this.#change({ dueAt: Math.min(dueAt, this.#nextAt) });
    if (changes.keepSystem === false) this.#change({ system: undefined });
    if (hasEffect("selectsFiles", changes)) this.noteUse();
  }

  /** Saves the persisted directories and every volume that the sandbox writes. One that fails stops no other. */
  async save(held: Held, manner: SaveManner): Promise<Saved> {
    const [usesBefore, wasUsing] = [this.#uses, this.#calls > 0];
    const own = this.needs.disk.save(held, manner).then((received) => this.noteSaved(OWN_STORE, received));
    await own.catch(() => held.signal.throwIfAborted());
    const volumes = this.saveVolumes(held, manner);
    await volumes.catch(() => {});
    const all = [await own, ...(await volumes)];
    const sum = (key: "uploadedBytes" | "filesRead" | "pausedMs" | "rereadBytes"): number =>
      all.reduce((total, each) => total + (each[key] ?? 0), 0);
    const pausedMs = sum("pausedMs");
    const settled = all.every(({ quiet }) => quiet) && !wasUsing && this.#uses === usesBefore;
    const waitMs = nextSaveIn(toMs(this.needs.records.settings.saveEvery), {
      pausedMs,
      rereadBytes: sum("rereadBytes"),
    });
    this.#change({ dueAt: settled ? undefined : this.clock.now() + waitMs, failing: undefined, rescue: undefined });
    return {
      ...this.head,
      uploadedBytes: sum("uploadedBytes"),
      filesRead: sum("filesRead"),
      pausedMs,
      leftOut: mergeLeftOut(all),
      leaving: all.some((each) => each.leaving),
    };
  }

  async saveVolumes(held: Held, manner: SaveManner): Promise<Received[]> {
    const saves: Promise<Received>[] = [];
    for (const volume of writableVolumes(this.needs.records.settings)) {
      saves.push(this.needs.disk.saveVolume(held, volume, manner).then((saved) => this.noteSaved(volume.name, saved)));
      await Promise.allSettled(saves);
    }
    return Promise.all(saves);
  }

  /** One store has taken a save. */
  noteSaved(store: string, received: Received): Received {
    const { events } = this.needs;
    if (received.missed) {
      events.add(
        "journal-missed",
        `A full scan found ${received.missed} changes that the journal had not. They are saved now.`,
      );
    }
    if (received.changed && store === OWN_STORE) {
      events.add("saved", `Version ${this.head.version}, with ${received.uploadedBytes} new bytes.`);
      this.collectBy();
    }
    // Every save leaves out the same paths until someone mends them, and one event is enough.
    const leftOut = JSON.stringify(received.leftOut);
    if (leftOut !== this.#leftOut.get(store)) this.noteLeftOut("saved", received);
    this.#leftOut.set(store, leftOut);
    this.supersedeRescue(store);
    return received;
  }

  noteLeftOut(verb: "saved" | "restored", { leftOut }: { leftOut?: LeftOut }): void {
    if (!leftOut?.count) return;
    const { count, paths } = leftOut;
    this.needs.events.add(
      "left-out",
      `${count} ${count === 1 ? "path" : "paths"} could not be ${verb}: ${paths.join(", ")}`,
    );
  }

  /** Notes a failed save of a container that is still there, and gives the error for the caller. */
  failed(cause: unknown): SandloftError {
    const { records, events } = this.needs;
    const error =
      cause instanceof SandloftError ? cause : new SandloftError("SAVE_FAILED", `The save failed: ${messageOf(cause)}`);
    const now = this.clock.now();
    const since = this.state.failing?.since ?? now;
    // Waiting half as long as it has been failing backs off with no counter to store.
    const retryMs = Math.min(Math.max((now - since) / 2, toMs(records.settings.saveEvery)), LONGEST_RETRY_MS);
    const dueAt = now + nextSaveIn(retryMs, { pausedMs: pauseOf(error) });
    events.add("save-failed", error.message);
    this.#change({
      failing: { since, error: error.message.slice(0, 2048) },
      dueAt,
      // The next try builds on the chunks that this one left.
      collectAt: dueAt + COLLECT_AFTER_MS,
    });
    return error;
  }

  /**
   * For how long saves have stood in the way of a stop, if they do. With `unattended`, an earlier stop that failed
   * counts too, unless the sandbox was used since. Otherwise an agent could pass every save but the last, for ever.
   */
  failingForMs(unattended: boolean): number | undefined {
    const since = earliest(this.state.failing?.since, unattended ? this.#stopFailingSince : undefined);
    return since === undefined ? undefined : this.clock.now() - since;
  }

  noteStopFailed(): void {
    this.#change({ stopFailingSince: this.#stopFailingSince ?? this.clock.now() });
  }

  get destroyWasRefused(): boolean {
    return this.clock.now() - (this.state.destroyRefusedAt ?? Number.NEGATIVE_INFINITY) < REFUSAL_COUNTS_MS;
  }

  noteDestroyRefused(): void {
    this.#change({ destroyRefusedAt: this.clock.now() });
  }

  /** The container has ended. Unless it was `saved` first, what it may have changed is lost. */
  containerEnded(saved: boolean): void {
    const { dueAt, failing, rescue, loss, collectAt } = this.state;
    this.#change({
      dueAt: undefined,
      stopFailingSince: undefined,
      destroyRefusedAt: undefined,
      failing: rescue && failing,
      loss: !saved && dueAt !== undefined ? {} : loss,
      collectAt: saved ? this.clock.now() : collectAt,
    });
  }

  /** What it held is lost. */
  dropRescue(): void {
    this.#change({ rescue: undefined, failing: undefined, loss: {} });
  }

  noteLoss(): void {
    this.#change({ loss: {} });
  }

  /** A call has broken the news of a loss, so the next save need not fail with it. */
  lossRefused(): void {
    if (this.state.loss) this.#change({ loss: { refused: true } });
  }

  /** A reply to a save is about to carry the loss. */
  lossReported(): void {
    this.#change({ loss: undefined });
  }

  keepSnapshot(snapshots: Pick<SaveState, "system" | "systemBehind" | "rescue" | "renewNotBefore">): void {
    this.#change(snapshots);
  }

  /** This store now holds the disk's files, or newer ones, so the rescue must never be laid over it. */
  supersedeRescue(store: string): void {
    const { rescue } = this.state;
    if (!rescue) return;
    const { [store]: _, ...heads } = rescue.heads;
    this.#change({ rescue: { ...rescue, heads } });
  }

  /** A version or a checkpoint has become garbage. */
  collectBy(at = this.clock.now() + COLLECT_AFTER_MS): void {
    this.#change({ collectAt: earliest(this.state.collectAt, at) });
  }

  /** A save that is due, or under way, may be resuming one whose chunks no version names yet. */
  get collectAt(): number | undefined {
    const { collectAt, dueAt } = this.state;
    const saving =
      this.needs.records.stored?.run.state === "saving" || (dueAt ?? Number.POSITIVE_INFINITY) <= this.clock.now();
    return saving ? undefined : collectAt;
  }

  collect(): void {
    const { store } = this.needs.records;
    // The snapshot's version stays for as long as a wake could begin from it.
    const { nextAt } = store.collect(this.clock.now(), lagOf(store, this.state.system?.holds?.digest)?.number);
    this.#change({ collectAt: nextAt });
    store.mover.moveBy(this.clock.now());
  }

  get #stopFailingSince(): number | undefined {
    const since = this.state.stopFailingSince;
    return since !== undefined && since >= this.needs.activity.lastActiveAt ? since : undefined;
  }

  get #nextAt(): number {
    return this.clock.now() + toMs(this.needs.records.settings.saveEvery);
  }

  #change(changes: SaveState): void {
    this.write({ ...this.state, ...changes });
  }
}
