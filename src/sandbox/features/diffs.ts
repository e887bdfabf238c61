import type { Bodies } from "../../contracts/bodies.ts";
import { batched, concat, streamOf } from "../../protocol/bytes.ts";
import { SandloftError } from "../../protocol/errors.ts";
import type { DiffOptions, DiffPage, historyOperations, WithLoss } from "../../protocol/history.ts";
import { PATCH } from "../../protocol/history.ts";
import { LIMITS, MiB } from "../../protocol/limits.ts";
import { fromByteString, toByteString } from "../../protocol/manifest.ts";
import { memory, UNCOUNTED_BYTES } from "../../protocol/memory.ts";
import type { Input } from "../../protocol/operation.ts";
import { isWithin } from "../../protocol/paths.ts";
import { HEADER } from "../../protocol/wire.ts";
import type { Change } from "../../store/changes.ts";
import { changesBetween } from "../../store/changes.ts";
import { diff } from "../../store/diff.ts";
import { patchOf } from "../../store/patch.ts";
import { SavedTree } from "../../store/saved-tree.ts";
import type { Sifted } from "../../store/sieve.ts";
import { sift } from "../../store/sieve.ts";
import type { RecordView } from "../state/records.ts";
import type { Call } from "./call.ts";
import type { History } from "./history.ts";
import { savedPath } from "./saved-paths.ts";

type Asked = Input<typeof historyOperations.diff>;

/** A patch up to this long is made once, and held. */
const HELD_BYTES = 2 * MiB;
/** That, and two files with their lines. */
const PATCH_MEMORY_BYTES = 20 * MiB;

/** Two versions, which are kept until `release`. */
interface Compared {
  trees: SavedTree[];
  paths: Set<string> | undefined;
  changes(): Iterable<Change & Sifted>;
  lostChanges?: boolean;
  release(): void;
}

/** What differs between two versions, from the store alone. */
export class Diffs {
  constructor(
    private readonly needs: { records: RecordView; history: History },
    private readonly bodies: Bodies,
  ) {}

  async paths(input: Asked, call: Call): Promise<WithLoss<DiffPage>> {
    const { changes, lostChanges, release } = await this.#compare(input, call);
    try {
      const { cursor, limit } = input;
      const short = diff(changes(), { cursor, limit, mostBytes: UNCOUNTED_BYTES });
      const isFull = !short.truncated || short.added.length + short.changed.length + short.removed.length === limit;
      if (isFull) return { ...short, lostChanges };
      (await memory.hold("work", 2 * LIMITS.diffBytes))?.handOn();
      return { ...diff(changes(), { cursor, limit }), lostChanges };
    } finally {
      release();
    }
  }

  /** It always states its length, so that one which breaks off is never taken for all the changes. */
  async patch(input: Asked, call: Call): Promise<Response> {
    const { store } = this.needs.records;
    const compared = await this.#compare(input, call);
    const hold = await memory.hold("work", PATCH_MEMORY_BYTES).catch((error) => {
      compared.release();
      throw error;
    });
    const release = (): void => {
      compared.release();
      hold?.release();
    };
    try {
      const directory = this.#directoryOf(input, compared);
      function* changes(): Generator<Change> {
        for (const change of compared.changes()) {
          if (change.ignoredAt === undefined && change.path.startsWith(`${directory}/`)) yield change;
        }
      }
      const pieces = (): AsyncGenerator<Uint8Array> =>
        batched(patchOf(store, changes, { directory, binary: input.binary ?? true }));
      let [held, length]: [Uint8Array[], number] = [[], 0];
      for await (const piece of pieces()) {
        length += piece.length;
        if (length <= HELD_BYTES) held.push(piece);
        else held = [];
      }
      const headers = {
        "content-type": `${PATCH}; charset=utf-8`,
        "x-content-type-options": "nosniff",
        [HEADER.length]: String(length),
        ...(compared.lostChanges && { [HEADER.lostChanges]: "true" }),
      };
      if (length > HELD_BYTES)
        return new Response(this.bodies.withLength(streamOf(pieces(), release), length), { headers });
      release();
      return new Response(concat(held), { headers });
    } catch (error) {
      release();
      throw error;
    }
  }

  /** Where a patch's names begin: the one persisted directory that is concerned, or else the root. */
  #directoryOf({ relativeTo }: Asked, { trees, paths }: Compared): string {
    if (relativeTo !== undefined) {
      const given = savedPath(relativeTo, trees, this.needs.records.settings);
      const found = trees.map((tree) => tree.entryAt(given)?.type);
      const isAbove = given === "/" || rootsOf(trees).some((root) => isWithin(root, given));
      if (isAbove || found.includes("dir")) return given.replace(/\/$/, "");
      throw new SandloftError("NOT_DIRECTORY", `relativeTo: neither version has a directory ${fromByteString(given)}.`);
    }
    const concerned = rootsOf(trees).filter((root) => !paths || paths.values().some((path) => overlap(path, root)));
    return concerned.length === 1 ? (concerned[0] as string) : "";
  }

  async #compare({ from, to, ...filters }: Asked, call: Call): Promise<Compared> {
    const { records, history } = this.needs;
    const { store } = records;
    const keep = (
      newer: number,
      lostChanges?: boolean,
    ): Pick<Compared, "lostChanges" | "release"> & { numbers: number[] } => {
      const numbers = [store.checkpoints.find(from).version, newer];
      return { numbers, lostChanges, release: store.keep(numbers) };
    };
    store.checkpoints.find(from);
    const { numbers, ...kept } =
      to === undefined
        ? await history.afterSave(call, ({ version, lostChanges }) => keep(version, lostChanges))
        : keep(store.checkpoints.find(to).version);
    try {
      const [before, after] = numbers.map((number) =>
        number ? new SavedTree(store, store.versions.get(number)) : undefined,
      );
      const trees = [after, before].filter((tree) => tree !== undefined);
      const paths = this.#pathsOf(filters, trees);
      const changes = await sift(store, trees, () => changesBetween(before, after), { ...filters, paths });
      return { ...kept, trees, paths, changes };
    } catch (error) {
      kept.release();
      throw error;
    }
  }

  #pathsOf({ path }: DiffOptions, trees: SavedTree[]): Set<string> | undefined {
    if (!path?.length) return undefined;
    const paths = path.map((each) => savedPath(each, trees, this.needs.records.settings));
    const outside = paths.find((each) => !rootsOf(trees).some((root) => overlap(each, root)));
    const absent = paths.find(
      (each) =>
        !trees.some((tree) => tree.entryAt(each)) &&
        !rootsOf(trees).some((root) => each === "/" || isWithin(root, each)),
    );
    if (outside === undefined && absent !== undefined) {
      throw new SandloftError(
        "FILE_NOT_FOUND",
        `Neither version has ${fromByteString(absent)}. A path is not a pattern.`,
      );
    }
    if (outside === undefined) return new Set(paths);
    const roots = rootsOf(trees).map(fromByteString).join(", ");
    throw new SandloftError("NOT_PERSISTED", `${fromByteString(outside)} is outside what is saved: ${roots}.`);
  }
}

function rootsOf(trees: SavedTree[]): string[] {
  return [...new Set(trees.flatMap(({ version }) => version.roots.map(toByteString)))];
}

function overlap(path: string, root: string): boolean {
  return path === "/" || isWithin(path, root) || isWithin(root, path);
}
