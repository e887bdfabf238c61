import { concat, decodeText, partialCharacter } from "../../../src/protocol/bytes.ts";
import type { CellEvent } from "../../../src/protocol/code.ts";
import type { StreamName } from "../../../src/protocol/commands.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import type { Listener } from "./kernel.ts";

export type Emit = (event: CellEvent) => Promise<unknown> | undefined;

const LINE_WAIT_MS = 50;
const LINE_BYTES = 4096;

/** A cell's output as events, under its caps. Text and results have one each, so a flood costs no chart. */
export class CellOutput {
  truncated = false;
  readonly #held: Record<StreamName, Uint8Array> = { stdout: new Uint8Array(), stderr: new Uint8Array() };
  /** The stream whose unfinished line is waiting for its end. */
  #line: { type: StreamName; timer: NodeJS.Timeout } | undefined;
  #textRoom: number = LIMITS.cellTextBytes;
  #resultRoom: number = LIMITS.cellResultBytes;

  constructor(private readonly emit: Emit) {}

  readonly listener: Listener = (message) => {
    if ("bytes" in message) return this.#gather(message.type, message.bytes);
    void this.#release();
    if (message.type === "result" && message.size <= this.#resultRoom) {
      this.#resultRoom -= message.size;
      return this.emit({ type: "result", result: message.result });
    }
    this.truncated = true;
    return undefined;
  };

  flush(): void {
    void this.#release();
    for (const type of ["stdout", "stderr"] as const) void this.#text(type, this.#held[type]);
  }

  /** One `print(a, b)` is several writes, and E2B's users expect one entry for it. */
  #gather(type: StreamName, bytes: Uint8Array): ReturnType<Emit> {
    if (this.#line?.type !== type) void this.#release();
    const all = concat([this.#held[type], bytes]);
    this.#held[type] = all;
    if (all.at(-1) === 10 || all.length > LINE_BYTES) return this.#release(type);
    this.#line ??= { type, timer: setTimeout(() => this.#release(), LINE_WAIT_MS) };
    return undefined;
  }

  #release(type = this.#line?.type): ReturnType<Emit> {
    clearTimeout(this.#line?.timer);
    this.#line = undefined;
    if (!type) return undefined;
    const all = this.#held[type];
    const end = all.length - partialCharacter(all);
    this.#held[type] = all.subarray(end);
    return this.#text(type, all.subarray(0, end));
  }

  #text(type: StreamName, bytes: Uint8Array): ReturnType<Emit> {
    const cut = bytes.length > this.#textRoom;
    const head = bytes.subarray(0, Math.max(0, this.#textRoom));
    const data = decodeText(cut ? head.subarray(0, head.length - partialCharacter(head)) : head);
    this.truncated ||= cut;
    // Counted as JSON, in which a control character takes six bytes.
    this.#textRoom = cut ? 0 : Math.max(0, this.#textRoom - (Buffer.byteLength(JSON.stringify(data)) - 2));
    return data ? this.emit({ type, data }) : undefined;
  }
}
