// Both ends of a merge: the source's, which does the work, and the fork's, which lends its versions.
import { askPeer } from "../../catalog/peer-calls.ts";
import type { Life, Merged, Offer } from "../../contracts/peers.ts";
import type { Platform } from "../../contracts/platform.ts";
import type { Frames } from "../../contracts/vault.ts";
import { interrupted, logUnexpected, SandloftError } from "../../protocol/errors.ts";
import type { historyOperations, MergeOutcome } from "../../protocol/history.ts";
import { MiB } from "../../protocol/limits.ts";
import { Lock } from "../../protocol/lock.ts";
import type { Version } from "../../protocol/manifest.ts";
import { memory } from "../../protocol/memory.ts";
import type { Input } from "../../protocol/operation.ts";
import { within } from "../../protocol/waiting.ts";
import type { Lender } from "../../store/borrow.ts";
import { borrow } from "../../store/borrow.ts";
import { changesBetween } from "../../store/changes.ts";
import { coveredBy } from "../../store/coverage.ts";
import { diff } from "../../store/diff.ts";
import { editsToMerge } from "../../store/merge.ts";
import { Allowance } from "../../store/quota.ts";
import { SavedTree } from "../../store/saved-tree.ts";
import { send } from "../../store/transfer.ts";
import type { Disk } from "../lifecycle/disk.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Saves } from "../lifecycle/saves.ts";
import type { Activity } from "../state/activity.ts";
import type { Events } from "../state/events.ts";
import { lifeOf } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { Call } from "./call.ts";
import type { History } from "./history.ts";
import type { Editing, Restores } from "./restores.ts";

/** Three files with their lines, or the most paths that a merge can have. */
const MERGE_MEMORY_BYTES = 20 * MiB;
const LISTED_BYTES = MiB;
const NOTE_MS = 10_000;
const NO_FILES: Version = { roots: [], exclude: [], manifest: [], data: [] };

type Asked = Input<typeof historyOperations.merge>;

interface Needs {
  records: RecordView;
  events: Events;
  activity: Activity;
  runtime: Runtime;
  history: History;
  restores: Restores;
  saves: Pick<Saves, "collectBy">;
  disk: Pick<Disk, "selection">;
}

function notAFork(fork: string, source: string): SandloftError {
  const message = `Sandbox '${fork}' is not a fork of '${source}', or was made by release 0.1.0. Ask the source to merge, and name its fork.`;
  return new SandloftError("NOT_A_FORK", message);
}

export class Merges {
  /** Each merge begins from where the one before left its fork. */
  readonly #turns = new Lock();

  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<Platform, "peers" | "clock" | "bodies">,
  ) {}

  merge(input: Asked, call: Call): Promise<MergeOutcome> {
    const { records, activity, runtime, saves } = this.needs;
    const { peers, clock } = this.platform;
    const [source, { store }] = [lifeOf(records.current), records];
    if (input.from === source.id) throw notAFork(source.id, source.id);
    const fork = peers.sandbox(input.from);
    return activity.during(() =>
      this.#turns.run(async () => {
        const known = store.lineage.of(input.from);
        const offer = await askPeer(clock, call.signal, () => fork.offer(source, known));
        // Only a container knows what the image puts in the directories.
        if (!store.versions.head) await runtime.ready(call);
        const pins = [offer.base, offer.version].map((version) => store.pin(version));
        try {
          const outcome = await this.#take(input, offer, known, call);
          const merged = store.lineage.of(input.from);
          const limit = { ms: NOTE_MS, error: () => interrupted("The fork did not answer") };
          if (merged) await within(clock, limit, () => fork.noteMerged(source, merged)).catch(logUnexpected);
          return { ...outcome, lostChanges: outcome.lostChanges ?? offer.lostChanges };
        } finally {
          for (const pin of pins) pin.release();
          if (records.live) saves.collectBy();
        }
      }),
    );
  }

  /** What has to travel is fetched before the lock is taken, so that the sandbox goes on working meanwhile. */
  async #take(input: Asked, offer: Offer, known: Merged | undefined, call: Call): Promise<MergeOutcome> {
    const { records, events, history, restores, disk } = this.needs;
    const { peers, clock, bodies } = this.platform;
    const { from, keepIgnored = false, restartServices = true } = input;
    const [source, { store }] = [lifeOf(records.current), records];
    const allowance = new Allowance(store, records.settings.storageQuota, false);
    const admit = (size: number): void => allowance.admitChunk(size);
    const version = offer.version ?? NO_FILES;
    const kept = [{ ...version, skip: offer.skip }, disk.selection];
    const borrowed = await askPeer(clock, call.signal, (signal) => {
      const lend: Lender = async (chunks) => bodies.piecesOf(await peers.sandbox(from).lend(source, chunks), signal);
      return borrow(store, { base: offer.base, theirs: version }, { lend, admit, covers: coveredBy(...kept) });
    });

    let merged: SavedTree[] = [];
    const editing: Editing = {
      restartServices,
      allowance,
      async plan(ours, writer) {
        if (records.store !== store || JSON.stringify(store.lineage.of(from)) !== JSON.stringify(known)) {
          throw new SandloftError("OPERATION_INTERRUPTED", "The sandbox was restored meanwhile. Nothing was merged.");
        }
        const hold = memory.count(MERGE_MEMORY_BYTES);
        const covers = coveredBy(...kept, ours.version, disk.selection);
        return editsToMerge(store, writer, { ...borrowed, ours, covers, keepIgnored }).finally(() => hold?.release());
      },
      onDone(undo) {
        const head = store.versions.head?.number ?? 0;
        const isNews = known?.incarnation !== offer.incarnation || known.base !== offer.number;
        if (isNews) store.lineage.noteMerge(head, { id: from, incarnation: offer.incarnation }, offer.number);
        merged = [undo.version, head].map((number) => new SavedTree(store, store.versions.get(number)));
        events.add("merged", `The changes of fork '${from}'. Restore ${undo.id} to undo it.`);
      },
    };
    return history.undisturbed(call, async (held) => {
      const outcome = await restores.edit(held, editing);
      return { ...outcome, changes: diff(changesBetween(merged[0], merged[1]), { mostBytes: LISTED_BYTES }) };
    });
  }

  async offer(source: Life, merged: Merged | undefined): Promise<Offer> {
    const { records, history, disk } = this.needs;
    this.noteMerged(source, merged);
    return history.afterSave({ headers: {} }, ({ version: number, lostChanges }) => {
      this.#requireSource(source);
      const { ancestors, versions, headVersion } = records.store;
      const { base = 0, released } = ancestors.state ?? {};
      if (released || (base > 0 && !versions.has(base))) {
        const why = released ? 'gave way to its "storageQuota"' : "was that of too early a merge";
        const message = `Fork '${records.id}' no longer has the state from which its changes count: that ${why}. Fork again.`;
        throw new SandloftError("NOT_A_FORK", message);
      }
      ancestors.offer(number);
      const { incarnation } = records.current.identity;
      const { skip } = disk.selection;
      return {
        incarnation,
        number,
        version: headVersion,
        base: base ? versions.get(base) : undefined,
        skip,
        lostChanges,
      };
    });
  }

  lend(source: Life, chunks: string[]): Frames {
    this.#requireSource(source);
    return send(this.needs.records.store, { ...NO_FILES, data: chunks }, { chunks });
  }

  noteMerged(source: Life, merged: Merged | undefined): void {
    const { records } = this.needs;
    this.#requireSource(source);
    const own = merged?.incarnation === records.current.identity.incarnation ? merged : undefined;
    records.store.ancestors.follow(own?.versions ?? [], own?.base);
  }

  #requireSource({ id, incarnation }: Life): void {
    const { current, store } = this.needs.records;
    if (store.ancestors.state?.source.incarnation !== incarnation) throw notAFork(current.id, id);
  }
}
