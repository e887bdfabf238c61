import { type Bytes, concat, decodeText, encodeText } from "./bytes.ts";
import { SandloftError } from "./errors.ts";
import { MiB } from "./limits.ts";
import { CHUNK_BYTES } from "./manifest.ts";
import type { Hold } from "./memory.ts";
import { memory } from "./memory.ts";

/** A save or a restore is one stream of these: a kind byte, a 32-bit length, and that many bytes. */
export type Frame =
  { kind: "message"; message: unknown; json: Uint8Array } | { kind: "chunk"; hash: string; stored: Uint8Array };

const KIND = { message: 1, chunk: 2 };
const HEAD_BYTES = 5;
const HASH_BYTES = 32;
/** Room for a version and a restore's plan that each name the most chunks allowed. */
const MESSAGE_BYTES = 9 * MiB;

function frame(kind: number, ...parts: Uint8Array[]): Bytes {
  const bytes = concat([new Uint8Array(HEAD_BYTES), ...parts]);
  bytes[0] = kind;
  new DataView(bytes.buffer).setUint32(1, bytes.length - HEAD_BYTES);
  return bytes;
}

export function messageFrame(message: unknown): Bytes {
  return frame(KIND.message, encodeText(JSON.stringify(message)));
}

export function chunkFrame(hash: string, stored: Uint8Array): Bytes {
  return frame(KIND.chunk, Uint8Array.fromHex(hash), stored);
}

type Malformed = (problem: string) => SandloftError;

function fromAgent(problem: string): SandloftError {
  return new SandloftError("AGENT_MISBEHAVED", `The transfer between the object and its container ${problem}.`);
}

function lengthIn(head: Bytes, malformed: Malformed): number {
  const length = new DataView(head.buffer).getUint32(1);
  const valid =
    head[0] === KIND.message
      ? length > 0 && length <= MESSAGE_BYTES
      : head[0] === KIND.chunk && length > HASH_BYTES && length <= HASH_BYTES + CHUNK_BYTES;
  if (!valid) throw malformed("holds a frame of an unknown kind or size");
  return length;
}

function decode(kind: number | undefined, payload: Bytes, malformed: Malformed): Frame {
  if (kind === KIND.chunk) {
    return { kind: "chunk", hash: payload.subarray(0, HASH_BYTES).toHex(), stored: payload.subarray(HASH_BYTES) };
  }
  try {
    return { kind: "message", message: JSON.parse(decodeText(payload)), json: payload };
  } catch {
    throw malformed("holds a message that is not JSON");
  }
}

/** Holds one frame at a time, however the source is cut. */
export async function* readFrames(
  source: AsyncIterable<Uint8Array>,
  malformed: Malformed = fromAgent,
): AsyncGenerator<Frame> {
  const head = new Uint8Array(HEAD_BYTES);
  let target = head;
  let filled = 0;
  let hold: Hold | undefined;
  try {
    for await (let part of source) {
      hold?.signal.throwIfAborted();
      while (part.length > 0) {
        const taken = Math.min(part.length, target.length - filled);
        target.set(part.subarray(0, taken), filled);
        part = part.subarray(taken);
        filled += taken;
        if (filled < target.length) continue;
        filled = 0;
        if (target === head) {
          const length = lengthIn(head, malformed);
          // A chunk is counted with its transfer. A long message is rare, and a hostile agent can announce one for nothing.
          if (length > HASH_BYTES + CHUNK_BYTES) hold = await memory.hold("work", 3 * length);
          target = new Uint8Array(length);
        } else {
          yield decode(head[0], target, malformed);
          target = head;
          hold?.release();
          hold = undefined;
        }
      }
    }
  } finally {
    hold?.release();
  }
  if (filled > 0 || target !== head) throw malformed("ended inside a frame");
}
