import { RESEND_WITHIN_MS } from "../../src/protocol/wire.ts";

const REMEMBER_MS = 12 * RESEND_WITHIN_MS;

/** The IDs of recent calls. The object sends a call again if its connection broke, and this makes that safe. */
export class SeenCalls {
  #recent = new Set<string>();
  #older = new Set<string>();
  #since = performance.now();

  isFirst(id: string): boolean {
    if (this.#recent.has(id) || this.#older.has(id)) return false;
    if (performance.now() - this.#since > REMEMBER_MS) {
      [this.#older, this.#recent, this.#since] = [this.#recent, new Set(), performance.now()];
    }
    this.#recent.add(id);
    return true;
  }
}
