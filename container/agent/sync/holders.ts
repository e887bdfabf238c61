import { liveProcesses } from "../linux/marks.ts";
import { type OpenFile, type OpenFiles, openFilesOf } from "../linux/open-files.ts";
import { type Status, status } from "../linux/paths.ts";
import type { Draft } from "./draft.ts";
import { ANYONE, writerOf } from "./known.ts";
import type { Found, Scope } from "./scope.ts";

export interface Hold extends Omit<OpenFile, "path"> {
  pid: number;
}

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
  /** By inode, for a name that the tree does not have yet. */
  readonly #linked = new Map<number, Hold[]>();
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
      else for (const { path, ...hold } of open.files) this.#add(scope.pathAt(path), statusAt(path), { pid, ...hold });
    }
    if (this.#linked.size === 0) return;
    for (const path of draft.filesBy("inode", (inode) => this.#linked.has(inode))) {
      const holds = this.#linked.get(draft.get(path)?.inode ?? 0);
      if (holds) this.byPath.set(path, holds);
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
    const seen = this.#linked.get(status.inode) ?? this.byPath.get(path) ?? [];
    return seen.concat(hidden.map(({ pid }) => ({ pid, access: "mapped", overwrites: true })));
  }

  #add(path: string | undefined, file: Status | undefined, hold: Hold): void {
    if (file && file.type !== "file") return;
    if (file && file.links > 1) this.#linked.set(file.inode, [...(this.#linked.get(file.inode) ?? []), hold]);
    if (path !== undefined && file) this.byPath.set(path, [...(this.byPath.get(path) ?? []), hold]);
  }
}
