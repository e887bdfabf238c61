import { existsSync, lstatSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, join, posix, relative, sep } from "node:path";
import dockerignoreModule from "@balena/dockerignore";
import * as tar from "tar";
import { globSync } from "tinyglobby";
import { LIMITS, MiB } from "../../protocol/limits.ts";
import type { CopyStep } from "../../protocol/recipe.ts";

// Its types describe an ES module, and it is a CommonJS one.
const dockerignore = dockerignoreModule as unknown as typeof dockerignoreModule.default;

/** One time for every file, so that a fresh checkout gives the same recipe. Zip files cannot hold one before 1980. */
const MTIME = new Date("2000-01-01T00:00:00Z");

/** Node's own recursive listing would follow links, out of the folder too. */
function* pathsUnder(root: string, directory = ""): Generator<string> {
  for (const entry of readdirSync(join(root, directory), { withFileTypes: true })) {
    const path = posix.join(directory, entry.name);
    yield path;
    if (entry.isDirectory()) yield* pathsUnder(root, path);
  }
}

/** The folder that COPY reads, less what its .dockerignore names. */
export class BuildContext {
  readonly #root: string;
  readonly #ignored = dockerignore({ ignorecase: false });

  constructor(directory: string) {
    this.#root = realpathSync(directory);
    const file = join(this.#root, ".dockerignore");
    if (existsSync(file)) this.#ignored.add(new TextDecoder().decode(readFileSync(file)));
  }

  /** The steps of one COPY. `into` says that `to` is a directory. */
  copies(sources: string[], to: string, into: boolean, options: Pick<CopyStep, "mode" | "owner">): CopyStep[] {
    const found = sources.flatMap((source) => this.#find(source));
    if (found.length === 0) throw this.#missing(sources.join(" "));
    if (found.length > 1 && !into) throw new Error("with several sources, the target must end in /");
    return found.map((path) => {
      const onDisk = join(this.#root, path);
      const stats = statSync(onDisk);
      if (stats.isDirectory()) return { to, archive: this.#archiveOf(path), ...options };
      if (stats.size > LIMITS.jsonBytes) throw tooLarge();
      const mode = options.mode ?? (stats.mode & 0o777).toString(8).padStart(3, "0");
      return {
        ...options,
        ...(into ? { to: posix.join(to, basename(path)) } : { to, name: basename(path) }),
        base64: readFileSync(onDisk, "base64"),
        mode,
      };
    });
  }

  #find(source: string): string[] {
    const path = posix.normalize(`/${source}`).slice(1).replace(/\/$/, "") || ".";
    const options = { cwd: this.#root, dot: true, onlyFiles: false, expandDirectories: false };
    const matches = existsSync(join(this.#root, path)) ? [path] : globSync(path, options).sort();
    const hasKept = (each: string): boolean =>
      lstatSync(join(this.#root, each)).isDirectory() && this.#keptUnder(each).length > 0;
    const kept = matches.filter((each) => each === "." || !this.#ignored.ignores(each) || hasKept(each));
    // A pattern may match nothing, as package-lock.json* is meant to.
    if (kept.length === 0 && !/[*?[]/.test(path)) throw this.#missing(source);
    const outside = kept.find(
      (each) => relative(this.#root, realpathSync(join(this.#root, each))).split(sep)[0] === "..",
    );
    if (outside) throw new Error(`${outside} is a link to something outside ${this.#root}`);
    return kept;
  }

  #missing(source: string): Error {
    return new Error(`${source} is not in ${this.#root}, or .dockerignore names it`);
  }

  #keptUnder(directory: string): string[] {
    const all = [...pathsUnder(join(this.#root, directory))];
    return all.filter((name) => !this.#ignored.ignores(posix.join(directory, name))).sort();
  }

  #archiveOf(directory: string): string {
    const cwd = join(this.#root, directory);
    const names = this.#keptUnder(directory);
    // An archive of nothing is two blocks of zeros.
    if (names.length === 0) return Buffer.alloc(1024).toString("base64");
    const parts: Buffer[] = [];
    let bytes = 0;
    const options = {
      cwd,
      noDirRecurse: true,
      portable: true,
      gzip: true,
      mtime: MTIME,
      strict: true,
      sync: true,
    } as const;
    // A name that begins with @ would be taken for an archive to read.
    tar
      .create(
        options,
        names.map((name) => `./${name}`),
      )
      .on("data", (part: Buffer) => {
        bytes += part.length;
        parts.push(part);
      });
    if (bytes > LIMITS.jsonBytes) throw tooLarge();
    return Buffer.concat(parts).toString("base64");
  }
}

function tooLarge(): Error {
  const remedy = "Leave files out with .dockerignore, or fetch large ones with RUN";
  return new Error(`a recipe may have ${LIMITS.jsonBytes / MiB} MiB, with its files as base64. ${remedy}`);
}
