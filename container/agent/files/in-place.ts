// Moves a staged file's bytes into the inode that a path has now, which watchers, hard links and locks are tied to.
//
// A write lease is given only while nobody else has the file open, and makes whoever opens it wait until it is given
// back. So no reader sees half of the file. Nor does a save, which runs on this same thread.
import * as fs from "node:fs";
import { KiB, MiB } from "../../../src/protocol/limits.ts";
import { lastError, libc } from "../linux/libc.ts";
import { liveProcesses } from "../linux/marks.ts";
import { readProc } from "../linux/proc.ts";

const [F_SETSIG, F_SETLEASE, F_WRLCK, FALLOC_FL_KEEP_SIZE] = [10, 1024, 1, 1];
/** The kernel tells a lease's holder of each waiting open. SIGIO, its default, would end the agent; this one does nothing. */
const SIGURG = 23;
/** The agent does nothing else during the copy. */
const MOST_BYTES = 256 * MiB;
/** A reader that has the file open for longer than this is taken to keep it open. */
const WAIT_MS = 250;
/** Text this short is read, and not mapped, by all but a few programs. */
const SURELY_READ_BYTES = 16 * KiB;

/** Without CAP_LEASE even root may lease only what it owns, so it owns the file for the length of one call. */
function takeLease(fd: number, { uid, gid, mode }: fs.Stats): "taken" | "busy" | "refused" {
  const attempt = (): string | undefined => (libc.fcntl(fd, F_SETLEASE, F_WRLCK) === 0 ? undefined : lastError());
  libc.fcntl(fd, F_SETSIG, SIGURG);
  let failure = attempt();
  if (failure === "EACCES") {
    fs.fchownSync(fd, 0, gid);
    failure = attempt();
    fs.fchownSync(fd, uid, gid);
    if (mode & 0o6000) fs.fchmodSync(fd, mode & 0o7777);
  }
  return failure === undefined ? "taken" : failure === "EAGAIN" ? "busy" : "refused";
}

/** On an overlay, a lease does not know of a mapping whose descriptor has been closed, as a loaded library's has. */
function mayBeMapped(fd: number, { ino, size }: fs.Stats): boolean {
  const start = Buffer.alloc(Math.min(size, 8 * KiB));
  fs.readSync(fd, start, 0, start.length, 0);
  const isText = !start.includes(0);
  if (isText && size <= SURELY_READ_BYTES) return false;
  return liveProcesses().some(({ pid }) => {
    const maps = readProc(`${pid}/maps`);
    // Another user's mappings cannot be read.
    return maps === "" ? !isText : maps.includes(` ${ino} `);
  });
}

function copyInto(fd: number, staged: number, size: number): void {
  const block = Buffer.allocUnsafe(Math.min(size, MiB));
  for (let position = 0; position < size; ) {
    const count = fs.readSync(staged, block, 0, block.length, position);
    if (count === 0) throw new Error("The staged file was cut short.");
    position += fs.writeSync(fd, block, 0, count, position);
  }
  fs.ftruncateSync(fd, size);
}

interface Steps {
  /** Called before each try, with nothing awaited from then until the write. It may throw. */
  before(): void;
  /** Called with the lease held, once the bytes are in. */
  after(fd: number): void;
}

function attempt(target: string, staged: number, { before, after }: Steps): "done" | "busy" | "refused" {
  const { size } = fs.fstatSync(staged);
  let fd: number;
  try {
    fd = fs.openSync(target, fs.constants.O_RDWR | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
  } catch {
    // Such as a program that is running, or a file that has just gone.
    return "refused";
  }
  try {
    const stats = fs.fstatSync(fd);
    if (!stats.isFile() || size > MOST_BYTES) return "refused";

    before();
    const lease = takeLease(fd, stats);
    if (lease !== "taken") return lease;
    if (mayBeMapped(fd, stats)) return "refused";
    if (
      size > 0 &&
      libc.fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0 &&
      ["ENOSPC", "EDQUOT"].includes(lastError())
    ) {
      return "refused";
    }
    copyInto(fd, staged, size);
    after(fd);
    return "done";
  } finally {
    fs.closeSync(fd);
  }
}

/** Says false, having changed nothing, if that cannot be done safely. */
export async function overwriteUnderLease(target: string, staged: number, steps: Steps): Promise<boolean> {
  for (let [giveUpAt, pauseMs] = [performance.now() + WAIT_MS, 0]; ; pauseMs = Math.min(pauseMs + 0.25, 5)) {
    const outcome = attempt(target, staged, steps);
    if (outcome !== "busy" || performance.now() > giveUpAt) return outcome === "done";
    await Bun.sleep(pauseMs);
  }
}
