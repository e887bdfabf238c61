import { decodeExact, decodeText, randomName, toBase64 } from "../protocol/bytes.ts";
import { type CellEvent, type CellResult, gather } from "../protocol/code.ts";
import type { ExecInput, ExecResult, RawResultHead } from "../protocol/commands.ts";
import { SandloftError } from "../protocol/errors.ts";
import type { PatchOptions } from "../protocol/history.ts";
import type { JobInfo } from "../protocol/jobs.ts";
import { LIMITS, MiB } from "../protocol/limits.ts";
import type { Input } from "../protocol/operation.ts";
import { type Operations, operations } from "../protocol/operations.ts";
import { unlessAborted } from "../protocol/waiting.ts";
import { HEADER, RAW_RESULT } from "../protocol/wire.ts";
import { type Body, type Direct, type Fetch, Routes, type Subscription, tooLong } from "./routes.ts";

/** Well inside the time after which a proxy gives up on a silent reply. */
const JOB_WAIT_MS = 25_000;

export interface Download {
  body: ReadableStream<Uint8Array>;
  size: number;
  /** Reads it all, if it is at most `limit` bytes. */
  bytes(limit: number, tooLarge: () => SandloftError): Promise<Uint8Array>;
}

/** `success`: its exit code is 0. */
export type ExecOutcome = ExecResult & { success: boolean };

export type CellInput = Input<Operations["runCode"]>;
type LiveCellEvent = Exclude<CellEvent, { type: "error" }>;

export interface CellOptions {
  signal?: AbortSignal;
  onEvent?: (event: LiveCellEvent) => unknown;
}

function textOf<Name extends "stdout" | "stderr">(name: Name, bytes: Uint8Array): Record<Name, string> {
  const exact = decodeExact(bytes);
  const fields =
    exact === undefined
      ? { [name]: decodeText(bytes), [`${name}Base64`]: bytes.toBase64?.() ?? toBase64(bytes) }
      : { [name]: exact };
  return fields as Record<Name, string>;
}

/** One sandbox's operations. `call` has them all; the rest need more than JSON in and JSON out. */
export class SandboxApi extends Routes<Operations> {
  constructor(fetch: Fetch | Direct<Operations>, translate?: (error: SandloftError) => Error) {
    super(operations, fetch, translate);
  }

  /** An abort kills the command, which then answers with its output so far. */
  async exec(input: ExecInput, { stdin, signal }: { stdin?: Body; signal?: AbortSignal } = {}): Promise<ExecOutcome> {
    const { id, release } = await this.#cancellable(input.id, signal);
    try {
      const response = await this.send("exec", { ...input, id }, { body: stdin, headers: { accept: RAW_RESULT } });
      // The first line has room for the list of changed paths.
      const bytes = await this.bytes(response, LIMITS.outputBytes + 16 * MiB);
      const start = bytes.indexOf(10) + 1;
      const { stdoutBytes, ...head }: RawResultHead = JSON.parse(decodeText(bytes.subarray(0, start)));
      const middle = start + stdoutBytes;
      return {
        ...head,
        success: head.exitCode === 0,
        ...textOf("stdout", bytes.subarray(start, middle)),
        ...textOf("stderr", bytes.subarray(middle)),
      };
    } finally {
      release();
    }
  }

  /** An abort interrupts the cell, which then answers with its output so far. `onEvent` hears that output live. */
  async runCode(input: CellInput, { signal, onEvent }: CellOptions = {}): Promise<CellResult> {
    if (!onEvent) {
      const { id, release } = await this.#cancellable(input.id, signal);
      return this.call("runCode", { ...input, id }).finally(release);
    }
    const output: Pick<CellResult, "stdout" | "stderr" | "results"> = { stdout: "", stderr: "", results: [] };
    for await (const event of await this.streamCode(input, signal)) {
      if (!event) continue;
      if (event.type === "end") {
        const { type: _, ...outcome } = event;
        return { ...output, ...outcome };
      }
      gather(output, event);
      await onEvent(event);
    }
    throw this.cutShort();
  }

  /** A cell's events. They end with `end`, or else throw. */
  async streamCode(input: CellInput, signal?: AbortSignal): Promise<Subscription<LiveCellEvent>> {
    const { id, release } = await this.#cancellable(input.id, signal);
    const source = await this.subscribe("runCode", { ...input, id });
    const cutShort = (): Error => this.cutShort();
    async function* events(): AsyncGenerator<LiveCellEvent | undefined> {
      try {
        let size = 0;
        for await (const event of source) {
          // The agent has these caps too, but is not trusted to keep them.
          size +=
            event?.type === "result" ? JSON.stringify(event).length : event && "data" in event ? event.data.length : 0;
          if (size > LIMITS.replyBytes) throw tooLong();
          yield event;
          if (event?.type === "end") return;
        }
        throw cutShort();
      } finally {
        release();
      }
    }
    return { close: source.close, [Symbol.asyncIterator]: events };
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

  /** Changes as text for `git apply`. */
  async patch(input: PatchOptions & { from: string; to?: string }): Promise<string> {
    const response = await this.send("diff", { ...input, format: "patch" });
    const tooLarge = (): SandloftError =>
      new SandloftError(
        "LIMIT_EXCEEDED",
        `The patch is over ${LIMITS.replyBytes / MiB} MiB. Narrow it, or stream the reply of \`diff\`.`,
      );
    return decodeText(await this.bytes(response, LIMITS.replyBytes, tooLarge));
  }

  /** Resolves once the job has ended and its files are saved.  */
  async waitForJob(id: string, signal?: AbortSignal): Promise<JobInfo> {
    for (;;) {
      const job = await unlessAborted(this.call("getJob", { id, waitMs: JOB_WAIT_MS }), signal);
      if (job.status !== "running") return job;
    }
  }

  /** The error for a stream of a command's events that ended with no exit. */
  cutShort(): Error {
    return this.translate(new SandloftError("OPERATION_INTERRUPTED", "The output ended before the command did."));
  }

  /** The ID for a call that `signal` is to cancel, and a way to stop listening for that. */
  async #cancellable(
    given: string | undefined,
    signal: AbortSignal | undefined,
  ): Promise<{ id?: string; release(): void }> {
    const id = given ?? (signal && randomName(16));
    const cancel = (): void => void this.call("cancelExec", { id: id as string }).catch(() => {});
    // The agent remembers a cancellation that comes first, and then does not begin the call.
    if (signal?.aborted) await this.call("cancelExec", { id: id as string });
    else signal?.addEventListener("abort", cancel);
    return { id, release: () => signal?.removeEventListener("abort", cancel) };
  }
}
