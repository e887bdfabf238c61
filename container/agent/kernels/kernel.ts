import { closeSync, constants, writeSync } from "node:fs";
import type { Subprocess } from "bun";
import { decodeText, randomName } from "../../../src/protocol/bytes.ts";
import { Tail } from "../../../src/protocol/capture.ts";
import type { CellError } from "../../../src/protocol/code.ts";
import type { StreamName } from "../../../src/protocol/commands.ts";

import { holdMark } from "../commands/job.ts";
import type { Variables } from "../environment.ts";
import { DEV_NULL, MemoryFile, openWithoutBlocking, pipe, readAll } from "../linux/descriptors.ts";
import { newMark, newScope, scopeOf, setMark } from "../linux/marks.ts";
import { endAll } from "../linux/signals.ts";
import { exitCodeOf, spawnMarked } from "../linux/spawn.ts";
import { NODE, type Runtime } from "./runtimes.ts";
import { type CellRequest, Deframer, type KernelMessage, type KernelRequest } from "./wire.ts";

/** Takes a cell's output. While a promise that it gave is pending, the kernel waits. */
export type Listener = (message: Exclude<KernelMessage, { type: "idle" }>) => Promise<unknown> | undefined;

/** How a cell ended: with the kernel idle again, or gone. */
export type Ending = { error?: CellError; death?: undefined } | { death: string };

/** What runs a context's cells. */
export type Interpreter = Pick<Kernel, "ready" | "death" | "variables" | "end"> & {
  run(request: CellRequest, listener: Listener, interruption: AbortSignal): Promise<Ending>;
};

/** How long a dead kernel's last words may take to come out of its pipes. */
const DRAIN_MS = 20;
const NUDGE_MS = 250;
/** How long an interrupted cell has to stop, before its kernel is ended. */
const STOP_WITHIN_MS = 3000;

/** One interpreter process. It runs one cell at a time. */
export class Kernel {
  /** Rejects if it cannot start. */
  readonly ready: Promise<void>;
  /** Why it is gone, once it is. */
  death: string | undefined;
  readonly #scope = newScope();
  readonly #mark = newMark(this.#scope);
  readonly #request = new MemoryFile();
  readonly #child: Subprocess;
  readonly #inputs: { wake: number; breaker: number };
  #turn!: { listener: Listener; busy: Set<StreamName>; error?: CellError } & PromiseWithResolvers<Ending>;

  constructor(
    readonly runtime: Runtime,
    /** What it was started with, or last told of. */
    public variables: Variables,
  ) {
    const { program, args, source, notAvailable } = runtime;
    const path = Bun.which(program, { PATH: variables.PATH });
    if (!path) {
      this.#request.close();
      throw notAvailable(`there is no ${program} on PATH`);
    }
    const mark = randomName(16);
    const [stdout, stderr, wake, breaker] = [pipe(), pipe(), pipe(), pipe()];
    this.#inputs = { wake: wake[1], breaker: breaker[1] };
    this.#request.write(Buffer.from(source));
    const said = new Tail(2048);
    const started = this.#begin((message) => void ("bytes" in message && said.push("stderr", message.bytes)));
    void this.#listen(stdout[0], "stdout", mark);
    void this.#listen(stderr[0], "stderr", mark);
    try {
      // Not in the user's directory, where a random.py would stand in for Python's own.
      this.#child = spawnMarked([path, ...args(mark)], this.#mark, {
        cwd: "/",
        env: variables,
        stdio: [DEV_NULL, stdout[1], stderr[1], this.#request.fd, wake[0], breaker[0]],
      });
    } catch (error) {
      this.#close();
      throw error;
    } finally {
      for (const fd of [stdout[1], stderr[1], wake[0], breaker[0]]) closeSync(fd);
    }
    holdMark(this.#mark, this.#awaitExit(), "the interpreter");
    this.ready = started.then(({ death }) => {
      const lastWords = decodeText(said.bytes("stderr")).trim().split("\n").at(-1);
      if (death) throw notAvailable(`${program} did not start (${lastWords || death})`);
    });
    this.ready.catch(() => {});
  }

  /** `interruption` stops the cell, and what it started. A kernel that does not stop is ended. */
  async run(request: KernelRequest, listener: Listener, interruption: AbortSignal): Promise<Ending> {
    if (this.death) return { death: this.death };
    const { pid } = this.#child;
    const cellMark = newMark(this.#scope);
    const ended = this.#begin(listener);
    let stopping: Promise<unknown> | undefined;
    const stop = (): void => {
      stopping = Promise.all([
        this.#stop(ended),
        endAll((each) => each.mark === cellMark && each.pid !== pid, NUDGE_MS),
      ]);
    };
    holdMark(cellMark, ended);
    setMark(pid, cellMark);
    this.#request.write(Buffer.from(JSON.stringify(request)));
    this.#poke(this.#inputs.wake);
    interruption.addEventListener("abort", stop);
    const ending = await ended;
    interruption.removeEventListener("abort", stop);
    if (!ending.death) setMark(pid, this.#mark);
    await stopping;
    return ending;
  }

  /** Also ends whatever its cells left running. */
  async end(reason: string): Promise<void> {
    this.death ??= reason;
    this.#child.kill("SIGKILL");
    await endAll(({ mark }) => mark !== undefined && scopeOf(mark) === this.#scope, NUDGE_MS);
  }

  /** Asks again and again, since a cell may catch one interrupt, or be just beginning at the first. */
  async #stop(ended: Promise<Ending>): Promise<void> {
    const giveUpAt = performance.now() + STOP_WITHIN_MS;
    for (let tries = 0; performance.now() < giveUpAt; tries++) {
      if (this.runtime === NODE && tries % 2 === 1) this.#poke(this.#inputs.breaker);
      else this.#child.kill("SIGINT");
      // Python's `finally` blocks get longer.
      if (await Promise.race([ended, Bun.sleep(this.runtime === NODE ? NUDGE_MS : 4 * NUDGE_MS)])) return;
    }
    await this.end(`it did not stop within ${STOP_WITHIN_MS / 1000} s of an interrupt`);
  }

  #poke(fd: number): void {
    try {
      if (!this.death) writeSync(fd, "\n");
    } catch {
      // It has just died, and its exit will end the cell.
    }
  }

  #begin(listener: Listener): Promise<Ending> {
    this.#turn = { listener, busy: new Set(["stdout", "stderr"]), ...Promise.withResolvers<Ending>() };
    return this.#turn.promise;
  }

  /** What comes between cells is dropped. */
  async #listen(readEnd: number, stream: StreamName, mark: string): Promise<void> {
    const fd = openWithoutBlocking(readEnd, constants.O_RDONLY);
    const deframer = new Deframer(mark, stream);
    closeSync(readEnd);
    for await (const bytes of readAll(fd)) {
      const turn = this.#turn;
      let room: ReturnType<Listener>;
      for (const message of deframer.read(bytes)) {
        if (!turn.busy.has(stream)) continue;
        if (message.type !== "idle") room = turn.listener(message);
        else {
          turn.error ??= message.error ?? undefined;
          turn.busy.delete(stream);
          if (turn.busy.size === 0) turn.resolve({ error: turn.error });
        }
      }
      await room;
    }
  }

  async #awaitExit(): Promise<void> {
    const code = await exitCodeOf(this.#child);
    const signal = this.#child.signalCode;
    const starved = signal === "SIGKILL" ? ", most likely for running out of memory" : "";
    this.death ??= signal ? `it was killed by ${signal}${starved}` : `it exited with code ${code}`;
    this.#close();
    await Bun.sleep(DRAIN_MS);
    this.#turn.busy.clear();
    this.#turn.resolve({ death: this.death });
  }

  #close(): void {
    this.#request.close();
    for (const fd of Object.values(this.#inputs)) closeSync(fd);
  }
}
