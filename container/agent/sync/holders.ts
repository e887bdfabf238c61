import { liveProcesses } from "../linux/marks.ts";
import { type OpenFile, type OpenFiles, openFilesOf } from "../linux/open-files.ts";
import { type Status, status } from "../linux/paths.ts";
import type { Draft } from "./draft.ts";
import { ANYONE, writerOf } from "./known.ts";
import type { Found, Scope } from "./scope.ts";

export interface Hold extends Pick<OpenFile, "access" | "writes"> {
  pid: number;
}

/** A name that has been removed, and is not one that the kernel makes up for shared memory. */
const REMOVED = /^(?!\/(memfd:|SYSV|dev\/zero|\[)).* \(deleted\)$/s;

function mayWrite(uid: number, writer: number): boolean {
  return uid === 0 || writer === ANYONE || writer === uid;
}

function statusAt(onDisk: string): Status | undefined {
  try {
    return status(onDisk);
  } catch {
    // Such as a path that is too long, which is in no tree.
    return undefined;
  }
}

/** Who has which files of a tree open for writing, at one moment. inotify says nothing of a write through memory. */
export class Holders {
  /** By any name in the tree. */
  readonly byPath = new Map<string, Hold[]>();
  /** Processes that serve a file system. Reading from it while one is paused would never return. */
  readonly servers = new Set<number>();
  /** By inode, for a name that the tree does not have yet. */
  readonly #linked = new Map<number, Hold[]>();
  /** By inode, for a file that gets another path after this look, as it does when its directory moves. */
  readonly #mapped = new Map<number, Hold[]>();
  /** Processes whose files cannot be seen. Each is taken to have mapped every file that its user may write. */
  readonly #hidden: { pid: number; uid: number }[] = [];
  readonly #open: Map<number, OpenFiles>;

  /** What `earlier` saw of a process that has been `still` since is not looked up again. */
  constructor(
    scope: Scope,
    private readonly draft: Draft,
    readonly still: ReadonlySet<number> = new Set(),
    earlier?: Holders,
  ) {
    const pids = liveProcesses().map(({ pid }) => pid);
    const seen = (pid: number): OpenFiles | undefined => (earlier?.still.has(pid) ? earlier.#open.get(pid) : undefined);
    const fresh = openFilesOf(pids.filter((pid) => !seen(pid)));
    this.#open = new Map(pids.map((pid) => [pid, seen(pid) ?? (fresh.get(pid) as OpenFiles)]));
    for (const [pid, open] of this.#open) {
      if ("hiddenAs" in open) this.#hidden.push({ pid, uid: open.hiddenAs });
      else for (const file of open.files) this.#add(pid, file, scope);
    }
    if (this.#linked.size === 0) return;
    for (const path of draft.filesBy("inode", (inode) => this.#linked.has(inode))) {
      const holds = this.#linked.get(draft.get(path)?.inode ?? 0);
      if (holds) this.byPath.set(path, holds.concat(this.byPath.get(path) ?? []));
    }
  }

  /** The files that could change with no event. */
  get mappable(): string[] {
    const seen = [...this.byPath].flatMap(([path, holds]) =>
      holds.some(({ access }) => access !== "write") ? path : [],
    );
    if (this.#hidden.length === 0) return seen;
    return seen.concat(this.draft.filesBy("writer", (writer) => this.#hidden.some(({ uid }) => mayWrite(uid, writer))));
  }

  of({ path, status }: Found): Hold[] {
    if (status.type !== "file") return [];
    const hidden = this.#hidden.filter(({ uid }) => mayWrite(uid, writerOf(status)));
    const seen = [this.#linked.get(status.inode), this.#mapped.get(status.inode), this.byPath.get(path)].flatMap(
      (holds) => holds ?? [],
    );
    return seen.concat(hidden.map(({ pid }) => ({ pid, access: "mapped", writes: "anywhere" })));
  }

  #add(pid: number, { path: onDisk, inode, access, writes }: OpenFile, scope: Scope): void {
    const add = <Key>(map: Map<Key, Hold[]>, key: Key, hold: Hold = { pid, access, writes }): void =>
      void map.set(key, [...(map.get(key) ?? []), hold]);
    const file = statusAt(onDisk);
    if (onDisk === "/dev/fuse") this.servers.add(pid);
    // The path may lead elsewhere by now, and on an overlay the kernel's number may not be the one that a status has.
    if (access === "mapped") for (const each of new Set([inode, file?.inode ?? inode])) add(this.#mapped, each);
    // The file may live on under another name, to which no write is reported. An inode number alone could also be
    // that of a file elsewhere, which is reason enough to look, but not to end the process.
    if (!file && REMOVED.test(onDisk))
      add(this.#linked, inode, { pid, access: access === "write" ? "mappable" : access, writes: "nothing" });
    if (file?.type !== "file") return;
    const path = scope.pathAt(onDisk);
    if (file.links > 1) add(this.#linked, file.inode);
    if (path !== undefined) add(this.byPath, path);
  }
}
