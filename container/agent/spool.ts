// Large replies wait on the disk, since the smallest instance has 256 MiB for the agent and all that it runs.
import { closeSync, openSync, readSync, unlinkSync, writeSync } from "node:fs";
import { concat, Gatherer, streamOf } from "../../src/protocol/bytes.ts";
import type { Backing } from "../../src/protocol/capture.ts";
import { KiB } from "../../src/protocol/limits.ts";
import { uploadName } from "./files/write.ts";
import { Pace } from "./pace.ts";

const IN_MEMORY_BYTES = 256 * KiB;

/** A file with no name, on the first of the usual disks that takes one. */
export function openScratch(): number {
  for (const directory of ["/var/tmp", "/tmp", ""]) {
    try {
      const path = `${directory}/${uploadName(false)}`;
      const fd = openSync(path, "wx+", 0o600);
      unlinkSync(path);
      return fd;
    } catch {
      // A command may have removed the directory.
    }
  }
  throw new Error("There is nowhere to put a large file aside. Make /var/tmp writable.");
}

/** Bytes in memory while they are few, then in a file, and in memory again if the disk is full. */
export class Spool implements Backing {
  size = 0;
  #memory = new Gatherer();
  #fd: number | undefined;
  #diskIsFull = false;

  write(bytes: Uint8Array, at = this.size): void {
    if (!this.#diskIsFull && (this.#fd !== undefined || at + bytes.length > IN_MEMORY_BYTES))
      this.#writeToDisk(bytes, at);
    if (this.#fd === undefined) this.#memory.write(bytes, at);
    this.size = Math.max(this.size, at + bytes.length);
  }

  readonly read = (at: number, length: number): Uint8Array => {
    if (this.#fd === undefined) return this.#memory.read(at, length);
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, readSync(this.#fd, bytes, 0, length, at));
  };

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #writeToDisk(bytes: Uint8Array, at: number): void {
    const put = (fd: number, data: Uint8Array, position: number): void => {
      for (let done = 0; done < data.length; ) done += writeSync(fd, data, done, data.length - done, position + done);
    };
    const moving = this.#fd === undefined;
    try {
      this.#fd ??= openScratch();
      if (moving) put(this.#fd, this.#memory.read(0, this.size), 0);
      put(this.#fd, bytes, at);
      if (moving) this.#memory = new Gatherer();
    } catch {
      if (!moving) this.#memory.write(this.read(0, this.size), 0);
      this.#diskIsFull = true;
      this.close();
    }
  }
}

/** A reply of these pieces: whole if it is short, which is quicker, and otherwise as fast as it is read. */
export function replyOf(
  pieces: Iterable<Uint8Array>,
  headers: Record<string, string>,
  onEnd?: () => void,
  status = 200,
): Response {
  const rest = Iterator.from(pieces);
  const first: Uint8Array[] = [];
  for (let size = 0; size <= IN_MEMORY_BYTES / 2; ) {
    const { done, value } = rest.next();
    if (done) {
      onEnd?.();
      return new Response(concat(first), { headers, status });
    }
    first.push(value);
    size += value.length;
  }
  async function* all(): AsyncGenerator<Uint8Array> {
    const pace = new Pace();
    yield concat(first.splice(0));
    for (const piece of rest) {
      if (piece.length > 0) yield piece;
      if (pace.due) await pace.rest();
    }
  }
  return new Response(streamOf(all(), onEnd), { headers, status });
}
