// The two kinds of input that later calls can add to: an open stdin, and a terminal.
import type { Subprocess } from "bun";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { exitCodeOf } from "../linux/spawn.ts";
import type { Launcher, Program } from "./job.ts";
import { failedStart, type Origin, spawnProgram } from "./launch.ts";

/** Output can still be on its way through a PTY when the program's exit is reported. */
export const PTY_DRAIN_MS = 25;

export interface Input {
  write(bytes: Uint8Array): Promise<void>;
  close(): void;
}

export class OpenStdin implements Input {
  readonly #pipe = new TransformStream<Uint8Array, Uint8Array>();
  readonly #writer = this.#pipe.writable.getWriter();
  #closed = false;

  get source(): AsyncIterable<Uint8Array> {
    return this.#pipe.readable;
  }

  /** Waits while the process is not reading. */
  async write(bytes: Uint8Array): Promise<void> {
    if (this.#closed) throw new SandloftError("STDIN_CLOSED", "The process's stdin has been closed.");
    await this.#writer.write(bytes);
  }

  close(): void {
    if (!this.#closed) this.#writer.close().catch(() => {});
    this.#closed = true;
  }
}

export class Pty implements Input {
  #terminal: Subprocess["terminal"];

  constructor(private readonly size: { cols: number; rows: number }) {}

  launcher(program: Program, origin: Origin, onData: (bytes: Uint8Array) => unknown): Launcher {
    return (mark) => {
      const terminal = { ...this.size, data: (_: unknown, bytes: Uint8Array): void => void onData(bytes.slice()) };
      let child: Subprocess;
      try {
        child = spawnProgram({ ...program, env: { TERM: "xterm-256color", ...program.env } }, origin, mark, {
          terminal,
        });
      } catch (error) {
        return failedStart(program, error, (message) => onData(Buffer.from(message)));
      }
      this.#terminal = child.terminal;
      const ended = exitCodeOf(child).then(async (exitCode) => {
        await Bun.sleep(PTY_DRAIN_MS);
        this.#terminal?.close();
        this.#terminal = undefined;
        return { exitCode };
      });
      return { pid: child.pid, ended };
    };
  }

  async write(bytes: Uint8Array): Promise<void> {
    this.#terminal?.write(bytes);
  }

  /** As Ctrl-D would. */
  close(): void {
    this.#terminal?.write("\x04");
  }

  resize(cols: number, rows: number): void {
    this.#terminal?.resize(cols, rows);
  }
}
