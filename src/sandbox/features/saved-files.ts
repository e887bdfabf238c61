import * as z from "zod";
import type { Bodies } from "../../contracts/bodies.ts";
import { batched, streamOf } from "../../protocol/bytes.ts";
import { execOperations } from "../../protocol/commands.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { fileError } from "../../protocol/file-errors.ts";
import { type FileEntry, type fileOperations, TAR } from "../../protocol/files.ts";
import { Listing } from "../../protocol/listing.ts";
import { fileSize, fromByteString, toByteString } from "../../protocol/manifest.ts";
import { type Hold, memory } from "../../protocol/memory.ts";
import type { Input } from "../../protocol/operation.ts";
import { isWithin } from "../../protocol/paths.ts";
import { rangeReply } from "../../protocol/range.ts";
import { parseReply } from "../../protocol/reply.ts";
import { iso } from "../../protocol/time.ts";
import { HEADER, WORKSPACE } from "../../protocol/wire.ts";
import type { Piece } from "../../store/blocks.ts";
import { BlockReader, piecesOfFile, READER_BYTES } from "../../store/blocks.ts";
import { type Node, SavedTree } from "../../store/saved-tree.ts";
import { tarOf } from "../../store/tar.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { RecordView } from "../state/records.ts";
import type { Call } from "./call.ts";
import type { Forwarder } from "./forwarding.ts";
import { resolveSaved } from "./saved-paths.ts";

type Reads = Pick<typeof fileOperations, "readFile" | "stat" | "listDirectory" | "readArchive">;
type AnyRead = { [Name in keyof Reads]: { name: Name; input: Input<Reads[Name]> } }[keyof Reads];

const READS: string[] = ["readFile", "stat", "listDirectory", "readArchive"] satisfies (keyof Reads)[];

function describe(node: Node, path: string): FileEntry {
  const target = node.type === "symlink" ? node.target : undefined;
  return {
    name: path.replace(/\/+$/, "").split("/").at(-1) as string,
    path,
    type: node.type === "dir" ? "directory" : node.type,
    size: node.type === "file" ? fileSize(node) : (target?.length ?? 4096),
    mode: node.mode,
    modifiedAt: iso(node.mtime[0] * 1000 + node.mtime[1] / 1e6),
    target: target && fromByteString(target),
  };
}

function* list(
  tree: SavedTree,
  directory: Node,
  path: string,
  input: Input<Reads["listDirectory"]>,
): Generator<FileEntry> {
  const depth = input.depth ?? (input.recursive ? Number.POSITIVE_INFINITY : 1);
  for (const entry of depth > 1 ? tree.under(directory.path) : tree.children(directory.path)) {
    const above = entry.path
      .slice(directory.path.length + 1)
      .split("/")
      .slice(0, -1);
    if (above.length >= depth || above.some((name) => input.prune?.includes(fromByteString(name)))) continue;
    const found = describe(
      tree.nodeOf(entry),
      path.replace(/\/+$/, "") + fromByteString(entry.path.slice(directory.path.length)),
    );
    if (input.hidden !== false || !found.name.startsWith(".")) yield found;
  }
}

function* listingOf(path: string, entries: Iterable<FileEntry>): Generator<Uint8Array> {
  const listing = new Listing(path);
  yield listing.opening;
  for (const entry of entries) yield listing.add(entry);
  yield listing.closing;
}

/** As `streamOf`, once the source has given its first piece. */
async function begunStream(
  source: AsyncGenerator<Uint8Array>,
  release: () => void,
): Promise<ReadableStream<Uint8Array>> {
  const first = await source.next().catch((error) => {
    release();
    throw error;
  });
  async function* all(): AsyncGenerator<Uint8Array> {
    if (!first.done) yield first.value;
    yield* source;
  }
  return streamOf(all(), release);
}

/** The version that a read is for, unless it needs the container. */
function versionFor(records: RecordView, checkpoint: string | undefined): number | undefined {
  const { run, saves } = records.current;
  if (checkpoint !== undefined) return records.store.checkpoints.find(checkpoint).version;
  return run.state === "asleep" && !saves.rescue ? records.store.versions.head?.number : undefined;
}

const sessions = z.object({ sessions: z.array(z.object({ id: z.string(), cwd: z.string() })) });

/** Answers reads from the store: of a checkpoint always, and of a sleeper where the store knows the answer. */
export class SavedFiles {
  constructor(
    private readonly needs: { records: RecordView; runtime: Runtime; forwarder: Forwarder },
    private readonly bodies: Bodies,
  ) {}

  /** Nothing if the operation needs the container. */
  async read(name: keyof Reads, input: object, call: Call): Promise<Response | undefined> {
    const read = { name, input } as AnyRead;
    const directory = read.input.checkpoint === undefined ? WORKSPACE : await this.#directoryFor(read.input, call);
    return readSaved(this.needs.records, this.bodies, read, directory, call.headers.range);
  }

  /** Where a relative path begins. Sessions end with their container, and a new one begins in the workspace. */
  async #directoryFor({ session, path }: AnyRead["input"], call: Call): Promise<string> {
    const { runtime, forwarder } = this.needs;
    if (session === undefined || path.startsWith("/") || !runtime.isReady) return WORKSPACE;
    const reply = await parseReply(await forwarder.call(execOperations.listSessions, {}, call), sessions);
    return reply.sessions.find(({ id }) => id === session)?.cwd ?? WORKSPACE;
  }
}

export function isRead(name: string): name is keyof Reads {
  return READS.includes(name);
}

async function readSaved(
  records: RecordView,
  bodies: Bodies,
  read: AnyRead,
  directory: string,
  range: string | undefined,
): Promise<Response | undefined> {
  const { store } = records;
  const number = versionFor(records, read.input.checkpoint);
  if (number === undefined) return undefined;
  if (("user" in read.input && read.input.user !== undefined) || ("details" in read.input && read.input.details)) {
    if (read.input.checkpoint === undefined) return undefined;
    throw new SandloftError(
      "VALIDATION_FAILED",
      'A checkpoint knows no users, so it is read without "user" and "details".',
    );
  }
  const tree = new SavedTree(store, store.versions.get(number));
  const path = resolveSaved(directory, read.input.path, [tree], records.settings);

  const node = tree.resolve(toByteString(path), read.name !== "stat" || read.input.follow === true);
  const filtered =
    read.name === "readArchive" && (read.input.compress || read.input.gitignore || read.input.exclude?.length);

  if (read.input.checkpoint === undefined) {
    // The image or a snapshot may have what the store leaves out, and a volume or a bucket has its own files.
    const { volumes, mounts, keepSystem } = records.settings;
    const unsure = tree.version.exclude.length > 0 && (node === "ENOENT" || keepSystem);
    const nearVolume = [...volumes, ...mounts].some((volume) =>
      typeof node === "string"
        ? tree.version.roots.some((root) => isWithin(volume.path, root))
        : isWithin(toByteString(volume.path), node.path),
    );
    if (node === "outside" || unsure || nearVolume || filtered) return undefined;
  }
  if (filtered)
    throw new SandloftError("VALIDATION_FAILED", "A checkpoint's archive cannot be compressed or filtered.");
  if (node === "outside") {
    throw new SandloftError(
      "NOT_PERSISTED",
      `${path} is outside what the checkpoint holds: ${tree.version.roots.join(", ")}.`,
    );
  }
  if (typeof node === "string") throw fileError(node === "ENOTDIR" && read.name === "stat" ? "ENOENT" : node, path);
  // The first batch is read before the reply begins, so that a failure of the bucket is told as one.
  const stream = async (pieces: Iterable<Piece>, size: number): Promise<ReadableStream<Uint8Array>> => {
    const pin = store.pin(tree.version);
    let hold: Hold | undefined;
    async function* bytes(): AsyncGenerator<Uint8Array> {
      hold = await memory.hold("work", Math.min(2 * size, READER_BYTES));
      yield* batched(new BlockReader(store).read(pieces));
    }
    return begunStream(bytes(), () => {
      hold?.release();
      pin.release();
    });
  };

  if (read.name === "stat") return Response.json(describe(node, path));
  if (read.name === "readFile") {
    if (node.type !== "file") throw fileError("EISDIR", path);
    const { start, end, init } = rangeReply(range ?? null, fileSize(node));
    return new Response(
      bodies.withLength(await stream(piecesOfFile(node, start, end), end - start), end - start),
      init,
    );
  }
  if (node.type !== "dir") throw fileError("ENOTDIR", path);
  if (read.name === "listDirectory") {
    // Made twice, so that one which is too long is refused before it begins, and none is ever held whole.
    const pieces = (): Iterable<Uint8Array> => listingOf(path, list(tree, node, path, read.input));
    let length = 0;
    for (const piece of pieces()) length += piece.length;
    const headers = { "content-type": "application/json", [HEADER.length]: String(length) };
    return new Response(bodies.withLength(await stream(pieces(), length), length), { headers });
  }
  return new Response(await stream(tarOf(tree, node), Number.POSITIVE_INFINITY), { headers: { "content-type": TAR } });
}
