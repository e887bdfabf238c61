import { close, constants } from "node:fs";
import { lastError, libc, O_CLOEXEC } from "../linux/libc.ts";
import { cString } from "../linux/paths.ts";
import { readProc } from "../linux/proc.ts";
import type { Found, Scope } from "./scope.ts";

const IN = {
  MODIFY: 0x2,
  ATTRIB: 0x4,
  CLOSE_WRITE: 0x8,
  /** Moved from, moved to, created and deleted. */
  ENTRIES: 0x3c0,
  MOVE_SELF: 0x800,
  OVERFLOW: 0x4000,
  IGNORED: 0x8000,
  DONT_FOLLOW: 0x2000000,
  EXCL_UNLINK: 0x4000000,
};
const CONTENT = IN.MODIFY | IN.ATTRIB | IN.CLOSE_WRITE;
const HEAD_BYTES = 16;

/**
 * The queue is read by a timer, since a stream could be holding events back at the moment when a save must have
 * them all. A burst that fills it first costs a full scan, and no more.
 */
const READ_EVERY_MS = { busy: 20, idle: 1000 };
/** A writer can fill the queue as fast as it is read. This many reads empty the largest queue of what it held. */
const MOST_READS = 256;

export interface JournalLimits {
  watches: number;
  /** While there are fewer watches than this, every file gets one, which notices a new hard link from outside the tree. */
  fileWatches: number;
  /** Past this many changed paths, the journal only remembers that it must look at everything. */
  paths: number;
}

/** Each watch keeps an inode in the kernel's memory, and the user's own tools need watches too. */
function defaultLimits(): JournalLimits {
  const allowed = Number(readProc("sys/fs/inotify/max_user_watches"));
  return { watches: allowed / 2, fileWatches: Math.min(allowed / 8, 20_000), paths: 200_000 };
}

export interface Changes {
  /** For each, whether its bytes were written. */
  paths: Map<string, boolean>;
  /** Events were lost, or there have been none yet. */
  everything: boolean;
}

const events = Buffer.allocUnsafe(64 * 1024);

/** The paths of one tree that may have changed since they were last looked at, from inotify. */
export class Journal {
  /** Directories and linked files that inotify cannot vouch for. Every save looks at them. */
  readonly blind = new Set<string>();
  /** Paths that are too long to save. */
  readonly leftOut = new Set<string>();
  /** What a full scan found not to be as the tree has it. */
  readonly doubts = new Set<string>();
  /** Files that could be written through memory at the last look. The end of a mapping may cause no event. */
  held: string[] = [];
  /** The large files that the last save read. */
  large = new Set<string>();
  readonly #fd = libc.inotify_init1(O_CLOEXEC | constants.O_NONBLOCK);
  readonly #limits: JournalLimits;
  readonly #paths = new Map<number, string>();
  readonly #watches = new Map<string, number>();
  #changes: Changes = { paths: new Map(), everything: true };
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(
    readonly scope: Scope,
    limits?: Partial<JournalLimits>,
  ) {
    this.#limits = { ...defaultLimits(), ...limits };
    this.#keepReading();
  }

  close(): void {
    clearTimeout(this.#timer);
    // On another thread, since the kernel makes the caller wait until every watch is freed.
    if (this.#fd >= 0 && !this.#closed) close(this.#fd, () => {});
    this.#closed = true;
  }

  /** Everything that was done before this call and since the one before. */
  take(): Changes {
    this.#read();
    const changes = this.#changes;
    this.#changes = { paths: new Map(), everything: false };
    return changes;
  }

  note(path: string, written = false): void {
    const { paths } = this.#changes;
    if (paths.size >= this.#limits.paths) this.distrust();
    else if (written || !paths.has(path)) paths.set(path, written);
  }

  /** Whether the next save will look at everything in any case. */
  get distrusted(): boolean {
    return this.#changes.everything;
  }

  /** Has the next save look at everything. */
  distrust(): void {
    this.#changes.everything = true;
  }

  /** Follows a path from now on. Says whether it was being followed already, as this very file or directory. */
  watch({ path, status }: Found): boolean {
    const isDirectory = status.type === "dir";
    // A write is reported to the directory of the name that was used, so a file with several needs its own watch.
    const needed = isDirectory || (status.type === "file" && status.links > 1) || this.scope.roots.includes(path);
    const before = this.#watches.get(path);
    const room = before !== undefined || this.#paths.size < this.#limits[needed ? "watches" : "fileWatches"];
    const possible = room && !this.#closed && this.scope.mounts.mediumOf(status.device) !== "remote";
    const mask =
      (needed ? CONTENT | (isDirectory ? IN.ENTRIES | IN.MOVE_SELF : 0) : IN.ATTRIB) | IN.DONT_FOLLOW | IN.EXCL_UNLINK;
    const id = possible ? libc.inotify_add_watch(this.#fd, cString(this.scope.locate(path)), mask) : -1;
    if (id === before) return true;
    this.forget(path);
    if (id < 0) {
      if (needed) this.blind.add(path);
      return !needed;
    }
    // The watch goes with the inode, so after a rename it comes back under a new path.
    this.#watches.delete(this.#paths.get(id) ?? "");
    this.#watches.set(path, id);
    this.#paths.set(id, path);
    return false;
  }

  forget(path: string): void {
    this.blind.delete(path);
    const id = this.#watches.get(path);
    if (id === undefined || this.#closed) return;
    libc.inotify_rm_watch(this.#fd, id);
    this.#watches.delete(path);
    this.#paths.delete(id);
  }

  #keepReading(): void {
    this.#timer = setTimeout(() => this.#keepReading(), READ_EVERY_MS[this.#read() ? "busy" : "idle"]).unref();
  }

  /** Says whether there were any events. */
  #read(): boolean {
    if (this.#fd < 0 || this.#closed) return false;
    for (let reads = 0; reads < MOST_READS; reads++) {
      const size = Number(libc.read(this.#fd, events, events.length));
      if (size < 0 && lastError() === "EAGAIN") return reads > 0;
      for (let at = 0; at < size; at += HEAD_BYTES + events.readUInt32LE(at + 12)) {
        const start = at + HEAD_BYTES;
        const name = events.readUInt32LE(at + 12) > 0 ? events.toString("latin1", start, events.indexOf(0, start)) : "";
        this.#handle(events.readInt32LE(at), events.readUInt32LE(at + 4), name);
      }
    }
    this.distrust();
    return true;
  }

  #handle(id: number, mask: number, name: string): void {
    if (mask & IN.OVERFLOW) this.distrust();
    const watched = this.#paths.get(id);
    if (watched === undefined) return;
    // A directory that moved must be walked again even if it is back: a save may have looked inside while it was away.
    if (mask & (IN.IGNORED | IN.MOVE_SELF)) this.forget(watched);
    if (name) this.note(`${watched}/${name}`, (mask & IN.MODIFY) !== 0);
    if (!name || mask & IN.ENTRIES) this.note(watched, (mask & IN.MODIFY) !== 0);
  }
}
