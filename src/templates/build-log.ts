import type { Clock } from "../contracts/clock.ts";
import type { KeyValues } from "../contracts/database.ts";
import { KiB, LIMITS } from "../protocol/limits.ts";

const ROW_LENGTH = 16 * KiB;
const ROWS = LIMITS.buildLogBytes / ROW_LENGTH;
/** Each write is billed, and a package manager prints thousands of lines. */
const WRITE_EVERY_MS = 250;
const SPAN = "log span";

/** The end of the latest build's output. A position in it only ever grows, from one build to the next too. */
export class BuildLog {
  #unwritten = "";
  #cancel: (() => void) | undefined;

  constructor(
    private readonly kv: KeyValues,
    private readonly clock: Clock,
  ) {}

  /** Leaves out all that came before. */
  restart(): void {
    this.flush();
    const [, end] = this.#span;
    this.kv.put(SPAN, [end, end]);
  }

  add(text: string): void {
    this.#unwritten = (this.#unwritten + text).slice(-LIMITS.buildLogBytes);
    this.#cancel ??= this.clock.after(WRITE_EVERY_MS, () => this.flush());
  }

  flush(): void {
    let text = this.discard();
    if (!text) return;
    let [start, end] = this.#span;
    while (text) {
      const [key, used] = [this.#keyAt(end), end % ROW_LENGTH];
      const part = text.slice(0, ROW_LENGTH - used);
      this.kv.put(key, (this.kv.get<string>(key) ?? "").slice(0, used) + part);
      [text, end] = [text.slice(part.length), end + part.length];
    }
    this.kv.put(SPAN, [Math.max(start, (Math.ceil(end / ROW_LENGTH) - ROWS) * ROW_LENGTH), end]);
  }

  /** Gives what has not been written, which now never will be. */
  discard(): string {
    const text = this.#unwritten;
    this.#cancel?.();
    [this.#unwritten, this.#cancel] = ["", undefined];
    return text;
  }

  /** What has been written from `position` on, and the position after it. */
  since(position: number): { text: string; end: number } {
    const [start, end] = this.#span;
    let text = "";
    for (let at = Math.max(position, start); at < end; at += ROW_LENGTH - (at % ROW_LENGTH)) {
      text += (this.kv.get<string>(this.#keyAt(at)) ?? "").slice(at % ROW_LENGTH);
    }
    return { text, end };
  }

  get #span(): [start: number, end: number] {
    return this.kv.get(SPAN) ?? [0, 0];
  }

  #keyAt(position: number): string {
    return `log:${Math.floor(position / ROW_LENGTH) % ROWS}`;
  }
}
