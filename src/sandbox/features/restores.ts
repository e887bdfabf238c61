import type { Received } from "../../contracts/vault.ts";
import type { Checkpoint, historyOperations, RestoreOutcome } from "../../protocol/history.ts";
import type { Version } from "../../protocol/manifest.ts";
import type { Input } from "../../protocol/operation.ts";
import type { Restored } from "../../store/conversations.ts";
import { moveHead } from "../../store/conversations.ts";
import type { Edits } from "../../store/edits.ts";
import { ChunkWriter } from "../../store/edits.ts";
import { editsToRestore } from "../../store/partial-restore.ts";
import { Allowance } from "../../store/quota.ts";
import { SavedTree } from "../../store/saved-tree.ts";
import type { Disk } from "../lifecycle/disk.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Saves } from "../lifecycle/saves.ts";
import { containerLost } from "../lifecycle/saves.ts";
import type { Held } from "../lifecycle/turns.ts";
import type { Events } from "../state/events.ts";
import { OWN_STORE } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { Call } from "./call.ts";
import type { History } from "./history.ts";
import { savedPath } from "./saved-paths.ts";

interface Needs {
  records: RecordView;
  events: Events;
  runtime: Runtime;
  history: History;
  saves: Pick<Saves, "collectBy" | "lossRefused" | "saveVolumes" | "noteSaved" | "noteLeftOut">;
  disk: Pick<Disk, "restore" | "edit" | "selection">;
}

type Outcome = Omit<RestoreOutcome, "restored">;
type OnHeadMoved = (undo: Checkpoint, saved: Received) => void;

/** A change to some of the saved paths. */
export interface Editing {
  restartServices: boolean;
  note?: string;
  /** What it adds must fit the quota. */
  allowance: Allowance;
  /** It is asked again if the files change as what is in the way stops. A failure changes nothing. */
  plan(head: SavedTree, writer: ChunkWriter): Promise<Edits> | Edits;
  /** In the same turn as the head moves, or as it turns out to need no change. */
  onDone(undo: Checkpoint): void;
}

function stoppedBy(result: Restored | undefined): RestoreOutcome["stopped"] {
  return [
    ...(result?.restarted ?? []).map((name) => ({ kind: "service", name }) as const),
    ...(result?.restartedCommand ? [{ kind: "cmd" } as const] : []),
    ...(result?.ended ?? []).map((process) => ({ kind: "process", ...process }) as const),
  ];
}

/**
 * Changes the saved files to what a caller asked for, and keeps an undo. The head moves before any file does. Whatever
 * then befalls the container, the next one begins from the new head.
 */
export class Restores {
  constructor(private readonly needs: Needs) {}

  async restore(input: Input<typeof historyOperations.restoreCheckpoint>, call: Call): Promise<RestoreOutcome> {
    const { records, events, history, disk } = this.needs;
    const { checkpoint, paths, note, restartServices = true, forgetMerges = !paths } = input;
    records.store.checkpoints.find(checkpoint);
    return history.undisturbed(call, async (held) => {
      const { store, settings } = records;
      const restored = store.checkpoints.find(checkpoint);
      const { version } = restored;
      const onDone = (undo: Checkpoint): void => {
        if (forgetMerges) store.lineage.noteRestore(store.versions.head?.number ?? 0, version);
        const what = `${paths ? "Some paths of checkpoint" : "Checkpoint"} ${restored.name ?? restored.id}`;
        events.add("restored", `${what}. Restore ${undo.id} to undo it.`);
      };
      const then = new SavedTree(store, store.versions.get(version));
      const plan = (now: SavedTree): Edits =>
        editsToRestore(
          now,
          then,
          new Set(paths?.map((path) => savedPath(path, [now, then], settings))),
          disk.selection,
        );
      // The undo may be the checkpoint that makes this one give way.
      const release = store.keep([version]);
      try {
        const allowance = new Allowance(store, settings.storageQuota, true);
        const outcome = paths
          ? await this.edit(held, { restartServices, note, allowance, plan, onDone })
          : await this.#move(held, onDone, {
              atOnce: () => moveHead(store, then.version, settings.storageQuota, note),
              inPlace: (onHeadMoved) => disk.restore(held, { version, restartServices, note, onHeadMoved }),
            });
        return { restored, ...outcome };
      } finally {
        release();
      }
    });
  }

  async edit(held: Held, { restartServices, note, allowance, plan, onDone }: Editing): Promise<Outcome> {
    const { records, runtime, disk } = this.needs;
    const { store, settings } = records;
    const writer = new ChunkWriter(store, (size) => allowance.admitChunk(size));
    const prepare = async (): Promise<{ edits: Edits; digest: string | undefined; version: Version }> => {
      const { headVersion, versions } = store;
      if (!headVersion) throw containerLost();
      const edits = await plan(new SavedTree(store, headVersion), writer);
      const version = await edits.apply(store, writer);
      if (edits.size > 0) allowance.admitVersion(version);
      held.signal.throwIfAborted();
      return { edits, digest: versions.head?.digest, version };
    };
    try {
      await runtime.save(held);
      // Before anything is stopped, so that a conflict costs nothing.
      const { edits, digest, version } = await prepare();
      const target = async (): Promise<Version> =>
        store.versions.head?.digest === digest ? version : (await prepare()).version;
      return await this.#move(
        held,
        onDone,
        edits.size === 0
          ? { atOnce: () => store.checkpoints.add(store.versions.head?.number ?? 0, "undo", undefined, note) }
          : {
              atOnce: () => moveHead(store, version, settings.storageQuota, note),
              inPlace: (onHeadMoved) =>
                disk.edit(held, { restartServices, note, replaced: edits.replaced, target, onHeadMoved }),
            },
      );
    } finally {
      writer.release();
    }
  }

  /** `inPlace` is for a container whose disk has to change. */
  async #move(
    held: Held,
    onDone: Editing["onDone"],
    { atOnce, inPlace }: { atOnce(): Checkpoint; inPlace?(onHeadMoved: OnHeadMoved): Promise<Restored> },
  ): Promise<Outcome> {
    const { records, runtime, history, saves } = this.needs;
    let undo: Checkpoint | undefined;
    const headMoved = (before: Checkpoint): void => {
      undo = before;
      saves.collectBy();
      onDone(before);
    };
    let result: Restored | undefined;
    if (inPlace && records.current.run.state === "running") {
      // A restore leaves volumes alone, but one that fails halfway costs the container. It goes on without this if it must.
      await saves.saveVolumes(held, {}).catch(() => held.signal.throwIfAborted());
      result = await runtime.rewrite(held, (begin) =>
        inPlace((before, saved) => {
          begin();
          saves.noteSaved(OWN_STORE, { ...saved, changed: false });
          headMoved(before);
        }),
      );
      saves.noteLeftOut("restored", result ?? {});
    } else headMoved(atOnce());
    // The caller has chosen what the files are to be, so a save can vouch for them again.
    saves.lossRefused();
    return {
      undo: undo as Checkpoint,
      stopped: stoppedBy(result),
      leftOut: result?.leftOut?.count ? result.leftOut : undefined,
      lostChanges: history.lostChanges,
    };
  }
}
