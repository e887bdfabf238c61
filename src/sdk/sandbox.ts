import { decodeExact, decodeText, randomName } from "../protocol/bytes.ts";
import type { ExecInput, ExecResult, RawResultHead } from "../protocol/commands.ts";
import { SandloftError } from "../protocol/errors.ts";
import { LIMITS, MiB } from "../protocol/limits.ts";
import type { Input } from "../protocol/operation.ts";
import { type Operations, operations } from "../protocol/operations.ts";
import { HEADER, RAW_RESULT } from "../protocol/wire.ts";
import { type Body, type Fetch, Routes } from "./routes.ts";

export interface Download {
  body: ReadableStream<Uint8Array>;
  size: number;
  /** Reads it all, if it is at most `limit` bytes. */
  bytes(limit: number, tooLarge: () => SandloftError): Promise<Uint8Array>;
}

function textOf<Name extends "stdout" | "stderr">(name: Name, bytes: Uint8Array): Record<Name, string> {
  const exact = decodeExact(bytes);
  const fields =
    exact === undefined ? { [name]: decodeText(bytes), [`${name}Base64`]: bytes.toBase64() } : { [name]: exact };
  return fields as Record<Name, string>;
}

/** One sandbox's operations. `call` has them all; the rest need more than JSON in and JSON out. */
export class SandboxApi extends Routes<Operations> {
  constructor(fetch: Fetch, translate?: (error: SandloftError) => Error) {
    super(operations, fetch, translate);
  }

  /** An abort kills the command, which then answers with its output so far. */
  async exec(input: ExecInput, { stdin, signal }: { stdin?: Body; signal?: AbortSignal } = {}): Promise<ExecResult> {
    const id = input.id ?? (signal && randomName(16));
    const cancel = (): void => void this.call("cancelExec", { id: id as string }).catch(() => {});
    signal?.addEventListener("abort", cancel);
    try {
      const response = await this.send("exec", { ...input, id }, { body: stdin, headers: { accept: RAW_RESULT } });
      // The first line has room for the list of changed paths.
      const bytes = await this.bytes(response, LIMITS.outputBytes + 16 * MiB);
      const start = bytes.indexOf(10) + 1;
      const { stdoutBytes, ...head }: RawResultHead = JSON.parse(decodeText(bytes.subarray(0, start)));
      const middle = start + stdoutBytes;
      return {
        ...head,
        ...textOf("stdout", bytes.subarray(start, middle)),
        ...textOf("stderr", bytes.subarray(middle)),
      };
    } finally {
      signal?.removeEventListener("abort", cancel);
    }
  }

  async download(input: Input<Operations["readFile"]>): Promise<Download> {
    const response = await this.send("readFile", input);
    const size = Number(response.headers.get(HEADER.length));
    const body = (response.body ?? new Blob([]).stream()) as ReadableStream<Uint8Array>;
    const bytes: Download["bytes"] = async (limit, tooLarge) => {
      if (size <= limit) return this.bytes(response, limit, tooLarge);
      await body.cancel();
      throw this.translate(tooLarge());
    };
    return { body, size, bytes };
  }

  /** The error for a stream of a command's events that ended with no exit. */
  cutShort(): Error {
    return this.translate(new SandloftError("OPERATION_INTERRUPTED", "The output ended before the command did."));
  }
}
