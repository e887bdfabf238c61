import { encodeText } from "./bytes.ts";
import { SandloftError } from "./errors.ts";
import type { FileEntry } from "./files.ts";
import { LIMITS, MiB } from "./limits.ts";

/** A directory's listing as JSON, an entry at a time. It throws once it is longer than a reply may be. */
export class Listing {
  readonly opening: Uint8Array;
  readonly closing = encodeText("]}");
  #count = 0;
  #bytes: number;

  constructor(private readonly path: string) {
    this.opening = encodeText(`{"path":${JSON.stringify(path)},"entries":[`);
    this.#bytes = this.opening.length + this.closing.length;
  }

  add(entry: FileEntry): Uint8Array {
    const bytes = encodeText((this.#count++ > 0 ? "," : "") + JSON.stringify(entry));
    this.#bytes += bytes.length;
    if (this.#count <= LIMITS.listEntries && this.#bytes <= LIMITS.replyBytes) return bytes;
    const over =
      this.#count > LIMITS.listEntries ? `${LIMITS.listEntries} entries` : `${LIMITS.replyBytes / MiB} MiB of entries`;
    const message = `${this.path} has over ${over}, which is the most that one listing gives. List less.`;
    throw new SandloftError("LIMIT_EXCEEDED", message, { path: this.path });
  }
}
