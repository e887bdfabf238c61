import ignore, { type Ignore } from "ignore";
import { fromByteString } from "../protocol/manifest.ts";

/** `ignore` remembers every path that it is asked about, so it is replaced after this many. */
const REMEMBERED_PATHS = 5000;

/** gitignore-style patterns, for paths under one directory. */
export class Patterns {
  #matcher: Ignore | undefined;
  #asked = 0;

  constructor(
    private readonly directory: string,
    private readonly lines: string | string[],
    private readonly exceptions: string[] = [],
  ) {}

  /** For use under a directory that a nearer file has let in. `ignore` would otherwise leave out all that it holds. */
  admitting(path: string): Patterns {
    if (!this.verdict(path, true)) return this;
    const escaped = fromByteString(path.slice(this.directory.length)).replace(/[*?[\]\\]/g, "\\$&");
    return new Patterns(this.directory, this.lines, [...this.exceptions, `!${escaped}/`]);
  }

  /** True if a pattern leaves the path out, false if one with "!" lets it in, and nothing if none speaks of it. */
  verdict(path: string, isDirectory: boolean): boolean | undefined {
    if (this.lines.length === 0 || path.length <= this.directory.length) return undefined;
    if (!this.#matcher || ++this.#asked % REMEMBERED_PATHS === 0) {
      this.#matcher = ignore({ ignorecase: false, allowRelativePaths: true }).add(this.lines).add(this.exceptions);
    }
    const relative = fromByteString(path.slice(this.directory.length + 1)) + (isDirectory ? "/" : "");
    const { ignored, unignored } = this.#matcher.test(relative);
    return ignored || (unignored ? false : undefined);
  }
}
