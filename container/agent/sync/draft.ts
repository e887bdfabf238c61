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
    const before = this.get(path);
    const reachable = this.scope.roots.includes(path) || this.get(parentOf(path))?.entry.type === "dir";
    if (!reachable && !before) {
      this.journal?.leftOut.delete(path);
      this.journal?.forget(path);
      return true;
    }
    const wasDirectory = before?.entry.type === "dir";
    const { isDirectory, followed } = await this.#look(path, before, reachable ? reason : undefined, pass);
    if (isDirectory ? wasDirectory && followed && reason !== "walked" : !wasDirectory) return false;
    await this.#walk(path, isDirectory, pass);
    return true;
  }

  /** Goes through the disk and the tree side by side, under a path that is a directory in either. */
  async #walk(directory: string, exists: boolean, pass: Pass): Promise<void> {
    pass.walked.add(directory);
    const { scope } = this;
    const stack = exists ? childrenOf(directory, scope).reverse() : [];
    const saved = this.base.under(directory);
    let next: Known | undefined = saved.next().value;
    while (next || stack.length > 0) {
      const child = stack.at(-1);
      const order = !next ? 1 : child === undefined ? -1 : comparePaths(next.path, child);
      const path = (order < 0 ? next?.path : stack.pop()) as string;
      const before = this.changes.has(path) ? this.get(path) : order <= 0 ? next : undefined;
      if (order <= 0) next = saved.next().value;
      const { isDirectory } = await this.#look(path, before, order < 0 ? undefined : "walked", pass);
      if (isDirectory) for (const below of childrenOf(path, scope).reverse()) stack.push(below);
    }
  }

  /** With no reason, the path is known not to be there. */
  async #look(
    path: string,
    before: Known | undefined,
    reason: Reason | undefined,
    pass: Pass,
  ): Promise<{ isDirectory: boolean; followed: boolean }> {
    if (this.pace.due) await this.pace.rest();
    let status = reason && !this.#isLeftOut(path, reason === "walked") ? this.scope.statusOf(path) : undefined;
    let followed = true;
    if (status && status.type !== "other" && this.journal) {
      followed = this.journal.watch({ path, status });
      // What happened to it before the watch began will never be reported.
      if (!followed) status = this.scope.statusOf(path);
    }
    const now =
      reason && status && status.type !== "other" ? await pass.inspect({ path, status }, before, reason) : undefined;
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
