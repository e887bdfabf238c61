import { closeSync, constants, existsSync, writeSync } from "node:fs";
import type { Subprocess } from "bun";
import { BASH } from "../environment.ts";
import { DEV_NULL, MemoryFile, openWithoutBlocking, pipe, readAll, Slot } from "../linux/descriptors.ts";
import { type Mark, setMark } from "../linux/marks.ts";
import { exitCodeOf, spawnMarked } from "../linux/spawn.ts";
import { cpuSecondsOf } from "../metrics.ts";
import type { Launched, Program } from "./job.ts";
import type { Origin } from "./launch.ts";
import { COMMAND_VARIABLE, dumpScript, envScript, loadCommand, quote, ShellState } from "./script.ts";
import type { Stdio } from "./stdio.ts";

const shells = new Set<number>();

/** A session's bash, as opposed to something that a command started. */
export function isShell(pid: number): boolean {
  return shells.has(pid);
}

/**
 * One lasting bash. It runs a loop that was parsed before any user's text was, and that holds no
 * variable, function or descriptor that a command could see or break. Each turn it sources a prelude,
 * evaluates the command with that command's own pipes, dumps its state and says that it is done.
 */
export class Shell {
  readonly #child: Subprocess;
  readonly #wake: number;
  readonly #files = {
    prelude: new MemoryFile(),
    command: new MemoryFile(),
    undo: new MemoryFile(),
    dump: new MemoryFile(),
  };
  readonly #slots = [new Slot(), new Slot(), new Slot(), new Slot(), new Slot()] as const;
  readonly #dumpScript = dumpScript(this.#files.dump.path, this.#files.undo.path);
  #opening: Buffer;
  #cpuSeconds = 0;
  #turn: PromiseWithResolvers<Awaited<Launched["ended"]>> | undefined;
  /** The state after the last command or, where that ended the shell and left a dump, at its end. */
  state: ShellState | undefined;
  alive = true;

  constructor(origin: Origin, mark: Mark) {
    const [wakeRead, wakeWrite] = pipe();
    const [doneRead, doneWrite] = pipe();
    const [loopRead, loopWrite] = pipe();
    const [, , , done, wake] = this.#slots;
    this.#wake = wakeWrite;
    this.#opening = origin.script ?? Buffer.alloc(0);
    done.point(doneWrite);
    wake.point(wakeRead);
    try {
      writeSync(loopWrite, this.#loop());
      this.#child = spawnMarked([BASH, "--norc"], mark, {
        argv0: "bash",
        cwd: existsSync(origin.cwd) ? origin.cwd : "/",
        env: { ...origin.variables, PWD: origin.cwd },
        stdio: [loopRead, DEV_NULL, DEV_NULL],
      });
    } catch (error) {
      this.#close();
      closeSync(doneRead);
      throw error;
    } finally {
      for (const fd of [wakeRead, doneWrite, loopRead, loopWrite]) closeSync(fd);
    }
    shells.add(this.pid);
    void this.#listen(doneRead);
    void this.#awaitExit();
  }

  get pid(): number {
    return this.#child.pid;
  }

  /** `before` changes the shell for good; the program's own `cwd` and `env` last for this command. */
  run(program: Program, before: string, mark: Mark, fds: Stdio["fds"]): Launched {
    this.#files.undo.write(Buffer.alloc(0));
    this.#files.dump.write(Buffer.alloc(0));
    this.#files.prelude.write(Buffer.concat([this.#opening, Buffer.from(before + this.#prelude(program))]));
    this.#opening = Buffer.alloc(0);
    for (const [i, fd] of fds.entries()) this.#slots[i]?.point(fd);
    setMark(this.pid, mark);
    this.#turn = Promise.withResolvers();
    try {
      writeSync(this.#wake, "\n");
    } catch {
      // The shell has just died, and its exit will end this turn.
    }
    return { pid: this.pid, ended: this.#turn.promise };
  }

  /** What it has left in the background goes on. */
  end(): void {
    this.#child.kill("SIGKILL");
  }

  #loop(): string {
    const [stdin, stdout, stderr, done, wake] = this.#slots;
    const run = [
      // An unfinished `[[` or quote leaves bash's parser confused until its next plain syntax error.
      "builtin command eval ')' || builtin :",
      `builtin . ${this.#files.prelude.path} && builtin :`,
      `builtin eval -- "$${COMMAND_VARIABLE}" <${stdin.path} >|${stdout.path} 2>|${stderr.path}`,
    ].join("; ");
    // The one-turn loop catches a stray `break` or `continue`.
    const turn = `for _ in 1; do ${run}; done; ${this.#dumpScript} || builtin :; builtin echo >|${done.path}`;
    // After `set -n` every command succeeds without running, which ends an `until` but would spin a `while`.
    return `until ! builtin read -r ${COMMAND_VARIABLE} <${wake.path}; do ${turn}; done\n`;
  }

  #prelude({ command = "", cwd, env = {} }: Program): string {
    // The directory may have been removed and made again.
    const lines = [`[[ . -ef \${PWD-.} ]] || \\builtin cd -- "$PWD"`, this.#exitTrap(command)];
    const borrowed = [...Object.keys(env), ...(cwd ? ["OLDPWD"] : [])].join(" ");
    if (borrowed) {
      // The shell writes its own undo script, since only it knows the values to go back to.
      const undo = [`\\builtin echo '\\builtin unset -v ${borrowed}'`, `\\builtin declare -p ${borrowed}`];
      if (cwd) undo.unshift(`\\builtin printf '\\\\builtin cd -- %q\\n' "\${PWD-}"`);
      lines.push(`{ ${undo.map((step) => `${step} >&9;`).join(" ")} } 9>|${this.#files.undo.path}`);
    }
    if (cwd) lines.push(`\\builtin cd -- ${quote(cwd)}`);
    lines.push(
      envScript(env) + loadCommand(this.#files.command, command),
      `\\builtin return ${this.state?.status ?? 0}`,
    );
    return `${lines.join("\n")}\n`;
  }

  /** Our trap saves what a command changed before its `exit`. It gives way to a command that handles traps itself. */
  #exitTrap(command: string): string {
    const traps = this.state?.traps ?? "";
    const ours = traps.includes(this.#files.dump.path);
    if (/\btrap\b/.test(command)) return ours ? "\\builtin trap - EXIT" : "";
    if (/ EXIT$/m.test(traps)) return "";
    return `\\builtin trap ${quote(`{ ${this.#dumpScript} || \\builtin :; } >/dev/null 2>&1`)} EXIT`;
  }

  async #listen(doneRead: number): Promise<void> {
    const fd = openWithoutBlocking(doneRead, constants.O_RDONLY);
    closeSync(doneRead);
    for await (const _ of readAll(fd)) {
      if (this.alive) this.#endTurn((state) => ({ exitCode: state?.status ?? 1 }));
    }
  }

  async #awaitExit(): Promise<void> {
    const exitCode = await exitCodeOf(this.#child);
    this.alive = false;
    shells.delete(this.pid);
    this.#endTurn(() => ({ exitCode, shellExited: true }));
    this.#close();
  }

  #endTurn(result: (state: ShellState | undefined) => Awaited<Launched["ended"]>): void {
    if (!this.#turn) return;
    const state = ShellState.parse(this.#files.dump.read());
    this.state = state ?? this.state;
    for (const slot of this.#slots.slice(0, 3)) slot.point(DEV_NULL);
    const before = this.#cpuSeconds;
    this.#cpuSeconds = this.alive
      ? cpuSecondsOf(this.pid)
      : Number(this.#child.resourceUsage()?.cpuTime.total ?? 0) / 1e6;
    this.#turn.resolve({ ...result(state), cpuMs: Math.max(0, Math.round((this.#cpuSeconds - before) * 1000)) });
    this.#turn = undefined;
  }

  #close(): void {
    closeSync(this.#wake);
    for (const each of [...Object.values(this.#files), ...this.#slots]) each.close();
  }
}
