import { comparePaths, parentOf, toByteString } from "../../../src/protocol/manifest.ts";
import { isWithin } from "../../../src/protocol/paths.ts";
import type { Pace } from "../pace.ts";
import type { Journal } from "./journal.ts";
import type { Known } from "./known.ts";
import { childrenOf } from "./scan.ts";
import type { Found, Scope } from "./scope.ts";
import type { Tree } from "./tree.ts";

/** Why a path is looked at: the caller named it, a listing had it, or another name of the same file changed. */
export type Reason = "named" | "walked" | "linked";

/** Says what a path is now: `before` itself if that still holds, or nothing if it has just gone. */
export type Inspect = (
  found: Found,
  before: Known | undefined,
  reason: Reason,
) => Known | undefined | Promise<Known | undefined>;

/** The state of one call of `update`. */
interface Pass {
  inspect: Inspect;
  /** Paths whose whole subtree was listed. */
  walked: Set<string>;
  /** The changed paths that were met, and for each whether it changed again. */
  met: Map<string, boolean>;
  /** Files whose other names must be looked at too. */
  inodes: Set<number>;
}

/** A tree, and where the disk has been found to differ from it. Every path that it has lies in a directory that it has. */
export class Draft {
  /** Null for a path that has gone. */
  readonly changes = new Map<string, Known | null>();
  /** Grows whenever a path is found to have gone. */
  removals = 0;

  constructor(
    readonly base: Tree,
    private readonly scope: Scope,
    private readonly pace: Pace,
    /** Follows whatever is met from then on. */
    private readonly journal?: Journal,
  ) {}

  get(path: string): Known | undefined {
    const changed = this.changes.get(path);
    return changed === undefined ? this.base.get(path) : (changed ?? undefined);
  }

  /** The paths of the files whose inode or writer passes a test. */
  filesBy(...[column, passes]: Parameters<Tree["filesBy"]>): string[] {
    const paths = Array.from(this.base.filesBy(column, passes), ({ path }) => path);
    for (const known of this.changes.values()) if (known?.inode && passes(known[column])) paths.push(known.path);
    return paths;
  }

  /** Looks at these paths, and through those that are new directories. With `everything`, at the whole scope. */
  async update(paths: Iterable<string>, everything: boolean, inspect: Inspect): Promise<void> {
    const pass: Pass = { inspect, walked: new Set(), met: new Map(), inodes: new Set() };
    const hadChanges = this.changes.size > 0;
    const { roots } = this.scope;
    // The tree may have been saved under other settings.
    const formerRoots = this.base.version?.roots.map(toByteString) ?? [];
    let covered: string | undefined;
    for (const path of [...new Set(everything ? [...roots, ...formerRoots] : paths)].sort(comparePaths)) {
      if (covered !== undefined && isWithin(path, covered) && !roots.includes(path)) continue;
      if (await this.#visit(path, everything ? "walked" : "named", pass)) covered = path;
    }
    if (hadChanges && pass.walked.size > 0) this.#dropUnmet(pass);
    if (pass.inodes.size === 0) return;
    for (const path of this.filesBy("inode", (inode) => pass.inodes.has(inode))) {
      if (!pass.met.get(path)) await this.#visit(path, "linked", pass);
    }
  }

  /** Says whether all that lies under the path has been dealt with too. */
  async #visit(path: string, reason: Reason, pass: Pass): Promise<boolean> {
    const everything = reason === "walked";
    const reachable = this.scope.roots.includes(path) || this.get(parentOf(path))?.entry.type === "dir";
    if (!reachable && !this.get(path)) {
      this.journal?.leftOut.delete(path);
      this.journal?.forget(path);
      return true;
    }
    const wasDirectory = this.get(path)?.entry.type === "dir";
    const { isDirectory, followed } = await this.#look(path, reason, pass, reachable);
    if (isDirectory ? wasDirectory && followed && !everything : !wasDirectory) return false;

    pass.walked.add(path);
    const earlier = this.base.under(path);
    let next: Known | undefined = earlier.next().value;
    const stack = isDirectory ? childrenOf(path, this.scope).reverse() : [];
    for (let child = stack.pop(); child !== undefined || next; child = stack.pop()) {
      for (; next && (child === undefined || comparePaths(next.path, child) < 0); next = earlier.next().value) {
        this.#remove(next.path, this.changes.has(next.path) ? this.get(next.path) : next, pass);
        if (this.pace.due) await this.pace.rest();
      }
      if (child === undefined) break;
      if (next?.path === child) next = earlier.next().value;
      if (!(await this.#look(child, "walked", pass)).isDirectory) continue;
      for (const below of childrenOf(child, this.scope).reverse()) stack.push(below);
    }
    return true;
  }

  async #look(
    path: string,
    reason: Reason,
    pass: Pass,
    reachable = true,
  ): Promise<{ isDirectory: boolean; followed: boolean }> {
    if (this.pace.due) await this.pace.rest();
    const before = this.get(path);
    let status = reachable && !this.#isLeftOut(path, reason === "walked") ? this.scope.statusOf(path) : undefined;
    let followed = true;
    if (status && status.type !== "other" && this.journal) {
      followed = this.journal.watch({ path, status });
      // What happened to it before the watch began will never be reported.
      if (!followed) status = this.scope.statusOf(path);
    }
    const now = status && status.type !== "other" ? await pass.inspect({ path, status }, before, reason) : undefined;
    if (!now) this.#remove(path, before, pass);
    else if (now !== before) {
      this.changes.set(path, now);
      for (const each of [before, now]) if (each?.linked) pass.inodes.add(each.inode);
    }
    if (now && this.changes.has(path)) pass.met.set(path, now !== before);
    return { isDirectory: now?.entry.type === "dir", followed };
  }

  #isLeftOut(path: string, listed: boolean): boolean {
    if (!this.scope.isTooLong(path)) return false;
    const exists = listed || childrenOf(parentOf(path), this.scope).includes(path);
    this.journal?.leftOut[exists && this.scope.covers(path, true) ? "add" : "delete"](path);
    return true;
  }

  #remove(path: string, before: Known | undefined, pass: Pass): void {
    this.journal?.forget(path);
    if (!before) return;
    this.changes.set(path, null);
    this.removals++;
    if (before.linked) pass.inodes.add(before.inode);
  }

  /** A walk compares the disk with the tree. This does the same for what earlier updates added. */
  #dropUnmet(pass: Pass): void {
    for (const [path, known] of this.changes) {
      if (!known || pass.met.has(path)) continue;
      let above = parentOf(path);
      while (above && !pass.walked.has(above)) above = parentOf(above);
      if (above) this.#remove(path, known, pass);
    }
  }
}
