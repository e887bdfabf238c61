import { closeSync, constants, openSync, readlinkSync } from "node:fs";
import type { Subprocess } from "bun";
import { Tail } from "../../src/protocol/capture.ts";
import { messageOf } from "../../src/protocol/errors.ts";
import { LIMITS } from "../../src/protocol/limits.ts";
import type { Input } from "../../src/protocol/operation.ts";
import { type TerminalNotice, type terminalOperations, terminalSize } from "../../src/protocol/terminal.ts";
import { PTY_DRAIN_MS } from "./commands/input.ts";
import { holdMark } from "./commands/job.ts";
import { spawnProgram } from "./commands/launch.ts";
import type { Place, Sessions } from "./commands/sessions.ts";
import { libc } from "./linux/libc.ts";
import { newMark } from "./linux/marks.ts";
import { exitCodeOf } from "./linux/spawn.ts";
import { PAUSE_ABOVE, type Peer, type Socket, sendData } from "./sockets.ts";

type Options = Input<typeof terminalOperations.terminal>;

const [TCOOFF, TCOON] = [0, 1];

function notify(socket: Socket, notice: TerminalNotice): void {
  socket.send(JSON.stringify(notice));
}

/** A shell on a PTY, shared by any number of sockets, and outliving them. */
class Terminal {
  readonly sockets = new Set<Socket>();
  readonly ended: Promise<void>;
  readonly #replay = new Tail(LIMITS.terminalReplayBytes);
  readonly #child: Subprocess;
  readonly #device: string;
  #paused = false;

  constructor({ cols = 80, rows = 24, shell = "bash" }: Options, place: Place) {
    const mark = newMark(place.scope);
    this.#child = spawnProgram({ argv: [shell], env: { TERM: "xterm-256color" } }, place.origin, mark, {
      terminal: { cols, rows, data: (_terminal, bytes) => this.#broadcast(bytes.slice()) },
    });
    this.#device = deviceOf(this.#child.pid);
    this.ended = this.#awaitExit();
    holdMark(mark, this.ended);
  }

  attach(socket: Socket): void {
    const replay = this.#replay.bytes("stdout");
    if (replay.length > 0) socket.sendBinary(replay);
    notify(socket, { type: "ready" });
    this.sockets.add(socket);
  }

  receive(socket: Socket, message: string | Buffer): void {
    if (typeof message !== "string") return void this.#child.terminal?.write(message);
    try {
      const { type, cols, rows } = JSON.parse(message);
      if (type !== "resize") throw new Error(`the only type is "resize"; send keystrokes as binary frames`);
      if (![cols, rows].every((size) => terminalSize.safeParse(size).success)) {
        throw new Error("cols and rows must be integers from 1 to 10000");
      }
      this.#child.terminal?.resize(cols, rows);
    } catch (error) {
      notify(socket, { type: "error", message: `Invalid control message: ${messageOf(error)}` });
    }
  }

  /** Stops the program's output, as Ctrl-S would, while a socket is behind. */
  pace(): void {
    const behind = [...this.sockets].some((socket) => socket.getBufferedAmount() > PAUSE_ABOVE);
    if (behind === this.#paused) return;
    this.#paused = behind;
    try {
      const fd = openSync(this.#device, constants.O_RDWR | constants.O_NOCTTY);
      libc.tcflow(fd, behind ? TCOOFF : TCOON);
      closeSync(fd);
    } catch {
      // The terminal has closed.
    }
  }

  #broadcast(bytes: Uint8Array): void {
    this.#replay.push("stdout", bytes);
    for (const socket of this.sockets) sendData(socket, bytes);
    this.pace();
  }

  async #awaitExit(): Promise<void> {
    const code = await exitCodeOf(this.#child);
    await Bun.sleep(PTY_DRAIN_MS);
    this.#child.terminal?.close();
    for (const socket of this.sockets) {
      notify(socket, { type: "exit", code, signal: this.#child.signalCode?.toString() });
      socket.close(1000, "The shell exited.");
    }
  }
}

function deviceOf(pid: number): string {
  try {
    return readlinkSync(`/proc/${pid}/fd/0`);
  } catch {
    return "";
  }
}

/** One terminal per session, and one for callers that name none. */
export function terminalPeers(sessions: Sessions): (options: Options) => Peer {
  const byScope = new Map<number, Terminal>();

  function open(options: Options): Terminal {
    const place = sessions.place(options.session);
    const existing = byScope.get(place.scope);
    if (existing) return existing;
    const terminal = new Terminal(options, place);
    byScope.set(place.scope, terminal);
    void terminal.ended.then(() => byScope.delete(place.scope));
    return terminal;
  }

  return (options) => {
    let attached: { terminal: Terminal; socket: Socket } | undefined;
    return {
      pinged: true,
      open(socket) {
        try {
          attached = { terminal: open(options), socket };
          attached.terminal.attach(socket);
        } catch (error) {
          notify(socket, { type: "error", message: `The terminal could not start: ${messageOf(error)}` });
          socket.close(1011, "The terminal could not start.");
        }
      },
      message: (socket, message) => attached?.terminal.receive(socket, message),
      drain: () => attached?.terminal.pace(),
      close() {
        attached?.terminal.sockets.delete(attached.socket);
        attached?.terminal.pace();
      },
    };
  };
}
