import { damaged, type Version } from "../protocol/manifest.ts";
import { ManifestReader, type Passage } from "../protocol/manifest-reader.ts";

/** About how much memory the remembered passages may take. It covers some 500,000 files. */
const MOST_BYTES = 4e6;

function weightOf({ first = "", last, needs }: Passage): number {
  return 300 + first.length + (last?.path.length ?? 0) + 100 * needs.length;
}

/** Checks that a version could be restored. One edit changes one chunk, so what the others held is remembered. */
export class ManifestChecker {
  #roots = "";
  readonly #passages = new Map<string, Passage>();
  #bytes = 0;

  /** Nothing if the chunk has not been checked, or has been forgotten. */
  passageOf(hash: string): Passage | undefined {
    return this.#passages.get(hash);
  }

  /** Yields the size of each chunk that it had to read, so that a caller can spread the work out. */
  *check(version: Version, contentOf: (hash: string) => Uint8Array): Generator<number> {
    const roots = JSON.stringify(version.roots);
    const listed = new Set(version.data);
    const reader = new ManifestReader(version.roots);
    if (this.#bytes > MOST_BYTES) this.#keepOnly(new Set(version.manifest));
    for (const hash of version.manifest) {
      const remembered = roots === this.#roots ? this.#passages.get(hash) : undefined;
      const passage = remembered ?? reader.read(contentOf(hash)).passage;
      reader.append(passage);
      if (!passage.needs.every((chunk) => listed.has(chunk))) {
        throw damaged(`manifest chunk ${hash} needs a chunk that the version does not list`);
      }
      if (remembered) continue;
      this.#remember(roots, hash, passage);
      yield passage.bytes;
    }
  }

  #remember(roots: string, hash: string, passage: Passage): void {
    if (roots !== this.#roots) this.#keepOnly(new Set());
    this.#roots = roots;
    if (this.#bytes > MOST_BYTES || this.#passages.has(hash)) return;
    this.#passages.set(hash, passage);
    this.#bytes += weightOf(passage);
  }

  #keepOnly(hashes: Set<string>): void {
    for (const [hash, passage] of this.#passages) {
      if (hashes.has(hash)) continue;
      this.#passages.delete(hash);
      this.#bytes -= weightOf(passage);
    }
  }
}
