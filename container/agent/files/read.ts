import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { streamOf } from "../../../src/protocol/bytes.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { fileError } from "../../../src/protocol/file-errors.ts";
import { KiB, MiB } from "../../../src/protocol/limits.ts";
import { rangeReply } from "../../../src/protocol/range.ts";
import { HEADER } from "../../../src/protocol/wire.ts";
import { noteTraffic } from "../traffic.ts";

const PIECE_BYTES = 512 * KiB;
/** Files under /proc and /sys do not know their size, so small files are measured by reading them. */
const READ_WHOLE_BYTES = 64 * KiB;
const UNSIZED_BYTES = 64 * MiB;
const scratch = Buffer.allocUnsafe(READ_WHOLE_BYTES);

function readWhole(fd: number, path: string): Buffer {
  const parts: Buffer[] = [];
  for (let size = 0; size <= UNSIZED_BYTES; ) {
    const count = readSync(fd, scratch);
    if (count === 0) return Buffer.concat(parts);
    parts.push(Buffer.from(scratch.subarray(0, count)));
    size += count;
  }
  throw new SandloftError("NOT_REGULAR_FILE", `${path} has no size and no end. Read it with a command.`, { path });
}

/** Reads from the open file, so that one which is replaced meanwhile still arrives whole. */
async function* pieces(fd: number, start: number, end: number): AsyncGenerator<Uint8Array> {
  for (let position = start; position < end; ) {
    const piece = Buffer.allocUnsafe(Math.min(PIECE_BYTES, end - position));
    const count = readSync(fd, piece, 0, piece.length, position);
    if (count === 0) throw new Error("The file shrank while it was read.");
    position += count;
    noteTraffic();
    yield piece.subarray(0, count);
  }
}

export function readFile(path: string, request: Request): Response {
  // Opening a FIFO would otherwise wait for a writer.
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  let streaming = false;
  try {
    const stats = fstatSync(fd);
    if (stats.isDirectory()) throw fileError("EISDIR", path);
    if (!stats.isFile()) {
      throw new SandloftError("NOT_REGULAR_FILE", `${path} is a device, pipe or socket. Read it with a command.`, {
        path,
      });
    }
    const whole = stats.size <= READ_WHOLE_BYTES ? readWhole(fd, path) : undefined;
    const { start, end, init } = rangeReply(request.headers.get("range"), whole?.length ?? stats.size);
    if (whole) return new Response(whole.subarray(start, end), init);
    streaming = true;
    return new Response(
      streamOf(pieces(fd, start, end), () => closeSync(fd)),
      { ...init, headers: { ...init.headers, [HEADER.noted]: "1" } },
    );
  } finally {
    if (!streaming) closeSync(fd);
  }
}
