import { closeSync, constants, fstatSync, ftruncateSync, openSync, readSync, writeSync } from "node:fs";
import { checked, libc, O_CLOEXEC } from "./libc.ts";

/** The path by which a child opens one of our descriptors. Nothing on disk is involved, so `rm -rf` cannot hurt. */
function pathOf(fd: number): string {
  return `/proc/${process.pid}/fd/${fd}`;
}

/** A real pipe. Bun gives children sockets, through which `echo > /dev/stderr` fails. */
export function pipe(): [read: number, write: number] {
  const ends = new Int32Array(2);
  checked(libc.pipe2(ends, O_CLOEXEC), "pipe2");
  return [ends[0] as number, ends[1] as number];
}

/** Another handle on a pipe, so that not blocking is our choice alone and no child's. */
export function openWithoutBlocking(fd: number, access: number): number {
  return openSync(pathOf(fd), access | constants.O_NONBLOCK);
}

/** Reads until the end, only as fast as it is asked to, and then closes `fd`. */
export async function* readAll(fd: number): AsyncGenerator<Uint8Array> {
  try {
    yield* Bun.file(fd).stream();
  } finally {
    closeSync(fd);
  }
}

const scratch = Buffer.allocUnsafe(64 * 1024);

/** What a pipe that does not block holds now, up to its usual capacity, and whether that was the last of it. */
export function readNow(fd: number): { bytes?: Uint8Array; ended: boolean } {
  let [size, count] = [0, -1];
  while (count !== 0 && size < scratch.length) {
    count = Number(libc.read(fd, scratch.subarray(size), scratch.length - size));
    if (count < 0) break;
    size += count;
  }
  return { bytes: size > 0 ? Buffer.from(scratch.subarray(0, size)) : undefined, ended: count === 0 };
}

export const DEV_NULL = openSync("/dev/null", "r+");

/** A descriptor whose number, and so whose path, stays the same while its target changes. */
export class Slot {
  readonly #fd = openSync("/dev/null", "r+");
  readonly path = pathOf(this.#fd);

  point(target: number): void {
    checked(libc.dup3(target, this.#fd, O_CLOEXEC), "dup3");
  }

  close(): void {
    closeSync(this.#fd);
  }
}

const MFD_CLOEXEC = 1;
const MEMORY_FILE_NAME = Buffer.from("sandloft\0");

/** A file that exists only in memory. */
export class MemoryFile {
  readonly fd = checked(libc.memfd_create(MEMORY_FILE_NAME, MFD_CLOEXEC), "memfd_create");
  readonly path = pathOf(this.fd);

  write(content: Uint8Array): this {
    ftruncateSync(this.fd, 0);
    for (let done = 0; done < content.length; ) done += writeSync(this.fd, content, done, content.length - done, done);
    return this;
  }

  get size(): number {
    return fstatSync(this.fd).size;
  }

  read(): Buffer {
    const content = Buffer.allocUnsafe(this.size);
    return content.subarray(0, readSync(this.fd, content, 0, content.length, 0));
  }

  close(): void {
    closeSync(this.fd);
  }
}
