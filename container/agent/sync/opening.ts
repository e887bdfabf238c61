import { type Dirent, readdirSync } from "node:fs";
import { KiB } from "../../../src/protocol/limits.ts";
import { parentOf, toByteString } from "../../../src/protocol/manifest.ts";
import type { Status } from "../linux/paths.ts";
import { bytesOf, namesIn, status } from "../linux/paths.ts";
import { CLOCK_TICK_MS } from "./known.ts";
import { hasVanished } from "./scope.ts";

/** The agent's own scratch files come and go in these, which moves their times. */
const SCRATCH = ["/tmp", "/var/tmp"];
const MOST_DIRECTORIES = 300;
const CLOCK_CHECK_MS = 1000;

function contentsOf(directory: string): string {
  const found = status(directory);
  return JSON.stringify(found?.type === "dir" && [found.mode, found.uid, found.gid, namesIn(directory)]);
}

interface TopDirectory {
  inode?: number;
  /** Absent if it was not listed. */
  entries?: Dirent[];
}

/** The directories nearest the top, which are those that a change most often touches. */
function topDirectories(roots: string[]): Map<string, TopDirectory> {
  const found = new Map<string, TopDirectory>(
    roots.map(toByteString).map((root) => [root, { inode: status(root, true)?.inode }]),
  );
  // A map's loop also visits what is added to it.
  for (const [directory, known] of found) {
    if (found.size >= MOST_DIRECTORIES) break;
    // A larger one would take too long to list.
    if ((status(directory, true)?.size ?? 0) > 64 * KiB) continue;
    known.entries = entriesOf(directory);
    for (const { name } of known.entries.filter((entry) => entry.isDirectory()).slice(0, MOST_DIRECTORIES - found.size))
      found.set(`${directory}/${name}`, { inode: status(`${directory}/${name}`)?.inode });
  }
  return found;
}

function entriesOf(directory: string): Dirent[] {
  try {
    return readdirSync(bytesOf(directory), { encoding: "latin1", withFileTypes: true });
  } catch (error) {
    if (hasVanished(error)) return [];
    throw error;
  }
}

/** The moment before any program ran. No program can set a ctime, so that shows what has been touched since. */
export class Opening {
  readonly #at = Date.now() + 1;
  readonly #listings = new Map<string, string>();
  readonly #top: Map<string, TopDirectory>;

  readonly #clockAhead = Date.now() - performance.now();
  #clockWentBack = false;

  private constructor(roots: string[]) {
    setInterval(() => this.#checkClock(), CLOCK_CHECK_MS).unref();
    this.#top = topDirectories(roots);
    for (const directory of SCRATCH) this.#listings.set(directory, contentsOf(directory));
    // On an overlay, the first write in a directory moves the times of those above it.
    for (let above of roots.map(toByteString)) {
      while (above !== "") {
        above = parentOf(above);
        this.#listings.set(above, contentsOf(above || "/"));
      }
    }
  }

  /** Resolves once every later write is certain to get a later time. */
  static async make(roots: string[]): Promise<Opening> {
    const opening = new Opening(roots);
    await Bun.sleep(Math.max(0, opening.#at + CLOCK_TICK_MS - Date.now()));
    return opening;
  }

  isOlder({ ctime }: Status): boolean {
    return ctime[0] * 1000 + ctime[1] / 1e6 <= this.#at && this.#checkClock();
  }

  /** False once a program has set the clock back, after which a new file can look old. */
  #checkClock(): boolean {
    this.#clockWentBack ||= Date.now() - performance.now() < this.#clockAhead - CLOCK_CHECK_MS;
    return !this.#clockWentBack;
  }

  /** As `isOlder`, and true also for a directory whose times mean nothing, if it holds the names that it did. */
  isUntouched(path: string, found: Status): boolean {
    return this.isOlder(found) || (this.#listings.has(path) && this.#listings.get(path) === contentsOf(path || "/"));
  }

  /** Whether a directory is known to be the very one that was at its path. */
  wasThere(path: string, { inode }: Status): boolean {
    return this.#top.get(path)?.inode === inode;
  }

  /** What a directory held and no longer does, as the same kind of thing. Nothing if that is not known. */
  goneFrom(directory: string): Dirent[] | undefined {
    const keyOf = (entry: Dirent): string => `${entry.isDirectory()} ${entry.name}`;
    const before = this.#top.get(directory)?.entries;
    const now = new Set(before && entriesOf(directory).map(keyOf));
    return before?.filter((entry) => !now.has(keyOf(entry)));
  }
}
