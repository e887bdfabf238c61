// How a kernel talks to the agent. Its stdout is a plain pipe, which child processes and C code share. Its
// messages, and its own stderr, travel in that same pipe as frames, so one order holds for them all.
//
// A frame is NUL, the kernel's random mark, a kind, a 16-bit length and the payload, in one atomic write.
// Kind E is stderr. B begins a line of JSON and M continues it. A cell ends with an `idle` message in both
// the stdout and the stderr pipe, after which nothing of that cell's is left in either.
//
// The other way, descriptor 3 is a file that holds a `KernelRequest`, and a byte on 4 says to run it.
import type { Cell, CellError, Display } from "../../../src/protocol/code.ts";
import type { StreamName } from "../../../src/protocol/commands.ts";
import type { Env } from "../../../src/protocol/fields.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";

export interface CellRequest extends Pick<Cell, "umask" | "showSavedImages"> {
  number: number;
  code: string;
  /** Given once, since a spare kernel does not know its context. */
  cwd?: string;
  /** Variables to change for good, and for this cell. */
  env: Env;
  borrowed: Env;
}

/** Has Python write its variables to a file, within a size and a time, or read them from one. */
export type VariablesOrder = { to: "file"; path: string; bytes: number; ms: number } | { to: "kernel"; path: string };

export type KernelRequest = CellRequest | { variables: VariablesOrder };

export type KernelMessage =
  | { type: StreamName; bytes: Uint8Array }
  | { type: "result"; result: Display; size: number }
  | { type: "too-large" }
  | { type: "idle"; error?: CellError | null };

const [STDERR, BEGIN] = Buffer.from("EB");
const NEWLINE = 10;

/** Takes one of a kernel's pipes apart. */
export class Deframer {
  readonly #mark: Buffer;
  #held: Buffer = Buffer.alloc(0);
  #line: Buffer[] = [];
  #lineBytes = 0;

  constructor(
    mark: string,
    private readonly plain: StreamName,
  ) {
    this.#mark = Buffer.from(`\0${mark}`);
  }

  *read(bytes: Uint8Array): Generator<KernelMessage> {
    let rest = Buffer.concat([this.#held, bytes]);
    for (;;) {
      const at = rest.indexOf(this.#mark);
      const plainEnd = at < 0 ? this.#beforePartialMark(rest) : at;
      if (plainEnd > 0) yield { type: this.plain, bytes: rest.subarray(0, plainEnd) };
      rest = rest.subarray(plainEnd);
      const start = this.#mark.length + 3;
      const end = at < 0 || rest.length < start ? Number.POSITIVE_INFINITY : start + rest.readUInt16BE(start - 2);
      if (rest.length < end) break;
      const message = this.#frame(rest[start - 3], rest.subarray(start, end));
      if (message) yield message;
      rest = rest.subarray(end);
    }
    this.#held = rest;
  }

  #beforePartialMark(bytes: Buffer): number {
    const tail = bytes.subarray(-this.#mark.length);
    const partial = tail.subarray(Math.max(0, tail.lastIndexOf(0)));
    return bytes.length - (partial.equals(this.#mark.subarray(0, partial.length)) ? partial.length : 0);
  }

  #frame(kind: number | undefined, payload: Buffer): KernelMessage | undefined {
    if (kind === STDERR) return { type: "stderr", bytes: payload };
    // An interrupt can leave a line unfinished.
    if (kind === BEGIN) [this.#line, this.#lineBytes] = [[], 0];
    this.#lineBytes += payload.length;
    const fits = this.#lineBytes <= LIMITS.cellResultBytes;
    if (fits) this.#line.push(payload);
    if (payload.at(-1) !== NEWLINE) return undefined;
    const line = Buffer.concat(this.#line.splice(0)).toString();
    try {
      return { ...JSON.parse(line), size: this.#lineBytes };
    } catch {
      return { type: "too-large" };
    }
  }
}
