import { closeSync, constants, readdirSync, statSync } from "node:fs";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { fileError } from "../../../src/protocol/file-errors.ts";
import type { WatchEvent, WatchInput } from "../../../src/protocol/files.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { isWithin } from "../../../src/protocol/paths.ts";
import { checked, codeOf, isMissing, libc, O_CLOEXEC } from "../linux/libc.ts";
import { isReplacement, isUpload } from "./write.ts";

type Change = Extract<WatchEvent, { type: "event" }>["eventType"];
export type Listener = (event: Exclude<WatchEvent, { type: "watching" }>) => void;

const CHANGES: [mask: number, change: Change][] = [
  [0x2, "modify"],
  [0x40, "move_from"],
  [0x80, "move_to"],
  [0x100, "create"],
  [0x200, "delete"],
  [0x4, "attrib"],
];
const IN = { SELF_GONE: 0x400 | 0x800, OVERFLOW: 0x4000, IGNORED: 0x8000, ONLYDIR: 0x1000000, ISDIR: 0x40000000 };
const MASK = CHANGES.reduce((all, [mask]) => all | mask, IN.SELF_GONE | IN.ONLYDIR);
const HEAD_BYTES = 16;
const DEFAULT_EXCLUDE = [".git", "node_modules", ".DS_Store"];
const WILDCARDS: Record<string, string> = { "**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]" };

/** A glob matches a whole path, or any run of its parts. */
function matcher(globs: string[]): (relative: string) => boolean {
  const sources = globs.map((glob) =>
    glob
      .replace(/^\.?\/|\/$/g, "")
      .replace(/\*\*\/|\*\*|\*|\?|[.+^${}()|[\]\\]/g, (token) => WILDCARDS[token] ?? `\\${token}`),
  );
  const pattern = new RegExp(`(^|/)(${sources.join("|")})(/|$)`, "s");
  return (relative) => globs.length > 0 && pattern.test(relative);
}

let watchers = 0;

/** inotify itself, since `fs.watch` cannot tell a creation from a deletion or a move. */
export class Watcher {
  readonly #fd: number;
  readonly #reader: { read(): Promise<{ value?: Uint8Array }>; cancel(): Promise<void> };
  readonly #directories = new Map<number, string>();
  readonly #excluded: (relative: string) => boolean;
  readonly #included: (relative: string) => boolean;
  readonly #root: string;
  /** The rename that ends an atomic write, by the cookie that pairs its two events. */
  #upload: { cookie: number; replaces: boolean } | undefined;
  #closed = false;

  constructor(
    root: string,
    private readonly options: Pick<WatchInput, "recursive" | "include" | "exclude" | "attributes">,
    private readonly listener: Listener,
  ) {
    if (!statSync(root).isDirectory()) throw fileError("ENOTDIR", root);
    if (watchers >= LIMITS.watchers) {
      throw new SandloftError("LIMIT_EXCEEDED", `At most ${LIMITS.watchers} watches can be open. Cancel some first.`);
    }
    this.#root = root.replace(/\/+$/, "");
    this.#included = options.include?.length ? matcher(options.include) : () => true;
    this.#excluded = matcher(options.include?.length ? [] : (options.exclude ?? DEFAULT_EXCLUDE));
    this.#fd = checked(libc.inotify_init1(O_CLOEXEC | constants.O_NONBLOCK), "inotify_init1");
    watchers++;
    this.#reader = Bun.file(this.#fd).stream().getReader();
    try {
      this.#add(this.#root, false);
    } catch (error) {
      this.close();
      throw error;
    }
    this.#listen().catch((error) => this.#stop(`The watch failed: ${error}`));
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    watchers--;
    void this.#reader.cancel().finally(() => closeSync(this.#fd));
  }

  /** `announce` reports what is inside already: it came before the directory could be watched. */
  #add(directory: string, announce: boolean): void {
    try {
      const id = checked(libc.inotify_add_watch(this.#fd, Buffer.from(`${directory}/\0`), MASK), "inotify_add_watch");
      this.#directories.set(id, directory);
      if (this.options.recursive === false) return;
      for (const entry of readdirSync(`${directory}/`, { withFileTypes: true })) {
        const path = `${directory}/${entry.name}`;
        if (isUpload(entry.name) || this.#excluded(path.slice(this.#root.length + 1))) continue;
        if (announce) this.#report("create", path, entry.isDirectory());
        if (entry.isDirectory()) this.#add(path, announce);
      }
    } catch (error) {
      if (isMissing(error)) return;
      if (codeOf(error) !== "ENOSPC") throw error;
      throw new SandloftError(
        "LIMIT_EXCEEDED",
        `Linux cannot watch all the directories in ${this.#root}. Exclude some.`,
      );
    }
  }

  async #listen(): Promise<void> {
    let rest: Buffer = Buffer.alloc(0);
    for (let next = await this.#reader.read(); next.value; next = await this.#reader.read()) {
      rest = Buffer.concat([rest, next.value]);
      while (!this.#closed && rest.length >= HEAD_BYTES && rest.length >= HEAD_BYTES + rest.readUInt32LE(12)) {
        const end = HEAD_BYTES + rest.readUInt32LE(12);
        const name = rest.toString("utf8", HEAD_BYTES, end).replace(/\0+$/, "");
        this.#handle(rest.readInt32LE(0), rest.readUInt32LE(4), rest.readUInt32LE(8), name);
        rest = rest.subarray(end);
      }
    }
  }

  #handle(id: number, mask: number, cookie: number, name: string): void {
    const directory = this.#directories.get(id);
    if (mask & IN.OVERFLOW) this.#stop("Changes came faster than they could be read.");
    if (directory === this.#root && mask & IN.SELF_GONE) this.#stop("The directory was removed.");
    if (mask & IN.IGNORED) this.#directories.delete(id);
    const change = CHANGES.find(([bit]) => mask & bit)?.[1];
    if (directory === undefined || !change || (change === "attrib" && (!this.options.attributes || !name))) return;
    const path = `${directory}/${name}`;
    if (isUpload(name)) {
      if (change === "move_from") this.#upload = { cookie, replaces: isReplacement(name) };
      return;
    }
    if (this.#excluded(path.slice(this.#root.length + 1))) return;
    if (change === "move_to" && cookie === this.#upload?.cookie) {
      // Our atomic write is a rename to the kernel, but a write to the caller.
      if (!this.#upload.replaces) this.#report("create", path, false);
      this.#report("modify", path, false);
      return;
    }
    const isDirectory = (mask & IN.ISDIR) !== 0;
    this.#report(change, path, isDirectory);
    if (!isDirectory || this.options.recursive === false) return;
    if (change === "create" || change === "move_to") this.#add(path, change === "create");
    if (change === "move_from") this.#forget(path);
  }

  #forget(path: string): void {
    for (const [id, directory] of this.#directories) {
      if (!isWithin(directory, path)) continue;
      libc.inotify_rm_watch(this.#fd, id);
      this.#directories.delete(id);
    }
  }

  #report(eventType: Change, path: string, isDirectory: boolean): void {
    if (!this.#included(path.slice(this.#root.length + 1))) return;
    this.listener({ type: "event", eventType, path, isDirectory, timestamp: new Date().toISOString() });
  }

  #stop(reason: string): void {
    if (!this.#closed) this.listener({ type: "stopped", reason });
    this.close();
  }
}
