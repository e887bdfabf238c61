import { LIMITS } from "../../../src/protocol/limits.ts";
import { CONTENT_BYTES, comparePaths, type Entry, encodeEntry, sideBySide } from "../../../src/protocol/manifest.ts";
import { ManifestReader } from "../../../src/protocol/manifest-reader.ts";
import type { Selection } from "../../../src/protocol/sync.ts";
import type { Pace } from "../pace.ts";
import { encodeChunk } from "./compress.ts";
import type { Draft } from "./draft.ts";
import type { Known } from "./known.ts";
import type { Send } from "./packer.ts";
import { Run } from "./run.ts";
import { Tree } from "./tree.ts";

/** About 12 KB once compressed: few rows for a first save, and little to send for one edit. */
const AVERAGE_RUN = 256;
/** Chance alone would now and then make a run ten times the average, and every edit in it as dear. */
const LONGEST_RUN = 1024;

/** Runs end where a path's own hash says so. So a new or changed file disturbs its own run alone. */
function endsRun(run: Known[]): boolean {
  return run.length >= LONGEST_RUN || Bun.hash.xxHash32((run.at(-1) as Known).path) % AVERAGE_RUN === 0;
}

function* contentsOf(entries: Entry[]): Generator<Uint8Array> {
  let lines: string[] = [];
  let size = 0;
  for (const line of entries.flatMap(encodeEntry)) {
    const length = Buffer.byteLength(line) + 1;
    if (length > CONTENT_BYTES) throw new Error(`The attributes of ${line.slice(0, 200)} are too large to save.`);
    if (size + length > CONTENT_BYTES) {
      yield Buffer.from(lines.join(""));
      [lines, size] = [[], 0];
    }
    lines.push(`${line}\n`);
    size += length;
  }
  yield Buffer.from(lines.join(""));
}

/** A draft has every name of a file as a file. A manifest has the first as the file, and the rest as links to it. */
function withLinks({ base, changes }: Draft): Map<string, Known | null> {
  const inodes = new Set<number>();
  for (const [path, now] of changes) {
    for (const known of [now, base.get(path)]) if (known?.linked) inodes.add(known.inode);
  }
  if (inodes.size === 0) return changes;
  const all = new Map(changes);
  for (const known of base.filesBy("inode", (inode) => inodes.has(inode))) {
    if (!all.has(known.path)) all.set(known.path, base.resolve(known));
  }
  // Two names of one file have one stamp at one instant.
  const firstNames = new Map<number, string>();
  const linked = [...all.values()].filter((known): known is Known => known?.linked === true);
  for (const known of linked.sort((a, b) => comparePaths(a.path, b.path))) {
    const { path, stamp } = known;
    const target = firstNames.get(stamp);
    if (target === undefined) firstNames.set(stamp, path);
    else all.set(path, { ...known, entry: { path, type: "hardlink", target } });
  }
  return all;
}

/** The draft as a tree. It encodes and sends only the runs in which an entry changed. */
export async function treeOf(draft: Draft, selection: Selection, pace: Pace, send: Send): Promise<Tree> {
  const { base } = draft;
  const { roots, exclude } = selection;
  const sameSelection = Bun.deepEquals([base.version?.roots, base.version?.exclude], [roots, exclude]);
  if (sameSelection && draft.changes.size === 0) return base;

  const changes = withLinks(draft);
  const pathsByRun = Map.groupBy([...changes.keys()].sort(comparePaths), (path) => base.runAt(path));
  const reader = new ManifestReader(roots);
  const runs: Run[] = [];
  let open: Known[] = [];
  async function close(): Promise<void> {
    const entries = open.map(({ entry }) => entry);
    const contents = [...contentsOf(entries)];
    const chunks = await Promise.all(contents.map(encodeChunk));
    const passages = contents.map((content) => reader.read(content).passage);
    runs.push(Run.of(chunks, passages, entries).seenAs(open));
    open = [];
    for (const chunk of chunks) await send(chunk);
  }

  for (const run of base.runs.length > 0 ? base.runs : [undefined]) {
    const paths = pathsByRun.get(run);
    if (run && !paths && open.length === 0) {
      runs.push(run);
      continue;
    }
    const pairs = sideBySide(
      run?.from("") ?? [].values(),
      (paths ?? []).values().map((path) => ({ path })),
    );
    const all = Array.from(pairs, ([path, before, changed]) => (changed ? changes.get(path) : before)).filter(
      (known) => !!known,
    );
    const before = run?.entries;
    const isSame = ({ entry }: Known, i: number): boolean =>
      entry === before?.[i] || Bun.deepEquals(entry, before?.[i]);
    if (run && open.length === 0 && all.length === before?.length && all.every(isSame)) runs.push(run.seenAs(all));
    else {
      for (const known of all) {
        open.push(known);
        if (endsRun(open)) await close();
        if (pace.due) await pace.rest();
      }
    }
    if (pace.due) await pace.rest();
  }
  if (open.length > 0) await close();

  if (runs.flatMap((run) => run.passages).reduce((sum, { lines }) => sum + lines, 0) > LIMITS.versionEntries) {
    throw new Error(`There are over ${LIMITS.versionEntries} files and directories. Leave some out with "exclude".`);
  }
  return Tree.of(selection, runs, base);
}
