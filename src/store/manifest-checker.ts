import { damaged, type Entry, fromByteString, type Version } from "../protocol/manifest.ts";
import { ManifestReader } from "../protocol/manifest-reader.ts";

interface Passage {
  before: string;
  after: string;
  count: number;
  bytes: number;
  /** The data chunks that it refers to. */
  needs: string[];
}

/** Together these keep what is remembered to a few MB. */
const MOST = { passages: 1000, needs: 32 };

/** Checks that a version could be restored. One edit changes one chunk, so what the others held is remembered. */
export class ManifestChecker {
  #roots = "";
  #known = new Map<string, Passage>();

  check(version: Version, contentOf: (hash: string) => Uint8Array): void {
    const roots = JSON.stringify(version.roots);
    const earlier = roots === this.#roots ? this.#known : undefined;
    const known = new Map<string, Passage>();
    const listed = new Set(version.data);
    const reader = new ManifestReader(version.roots);
    for (const hash of version.manifest) {
      const { position: before, count } = reader;
      let passage = earlier?.get(hash);
      if (passage && passage.before === before && passage.needs.every((chunk) => listed.has(chunk))) {
        reader.skip(passage.after, passage.count, passage.bytes);
      } else {
        const content = contentOf(hash);
        const needs = needsOf(reader.read(content), listed);
        const after = reader.position;
        const small = before && after && needs.length <= MOST.needs;
        passage = small ? { before, after, count: reader.count - count, bytes: content.length, needs } : undefined;
      }
      if (passage && known.size < MOST.passages) known.set(hash, passage);
    }
    needsOf(reader.end(), listed);
    [this.#roots, this.#known] = [roots, known];
  }
}

function needsOf(entries: Iterable<Entry>, listed: Set<string>): string[] {
  const needs = new Set<string>();
  for (const entry of entries) {
    for (const extent of entry.type === "file" ? entry.extents : []) {
      if (typeof extent === "number") continue;
      if (!listed.has(extent[1]))
        throw damaged(`${fromByteString(entry.path)} needs a chunk that the version does not list`);
      needs.add(extent[1]);
    }
  }
  return [...needs];
}
