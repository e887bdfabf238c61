import type { Outcome, SessionInfo } from "../../../src/protocol/commands.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import type { Env } from "../../../src/protocol/fields.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { Lock } from "../../../src/protocol/lock.ts";

import { WORKSPACE } from "../../../src/protocol/wire.ts";
import { type Environment, requireDirectory, resolvePath, withEnv, workspace } from "../environment.ts";
import { type Mark, newScope, scopeOf } from "../linux/marks.ts";
import { endAll } from "../linux/signals.ts";
import { Job, type JobOptions, type Launched, NEVER_RAN, type Program } from "./job.ts";
import type { Origin } from "./launch.ts";
import { envScript, type ShellState } from "./script.ts";
import { Shell } from "./shell.ts";
import type { Stdio } from "./stdio.ts";

export interface SessionOptions {
  cwd?: string;
  env?: Env;
  timeoutMs?: number;
}

export interface RunOptions extends Omit<JobOptions, "scope"> {
  onShellExit?: "resume" | "reset";
  onStart?: (job: Job) => void;
  /** Once this resolves, the command keeps its shell to itself, and the session goes on from its state before. */
  released?: Promise<unknown>;
}

const END_GRACE_MS = 1000;

/** A directory, variables and functions that last from one command to the next, and outlast any one bash. */
export class Session {
  readonly scope = newScope();
  /** Its shell exited and took its state along, and nothing has used it since. */
  reset = false;
  #deleted = false;
  #beginning: Origin;
  #shell: Shell | undefined;
  #state: ShellState | undefined;
  #keepErrexit = true;
  /** Changes that no shell has been given yet, and those that the running command's shell has. */
  #pending = "";
  #applying = "";
  readonly #queue = new Lock();

  constructor(
    readonly id: string,
    private readonly environment: Environment,
    readonly options: SessionOptions,
  ) {
    this.#beginning = this.#begin();
  }

  get cwd(): string {
    return this.#state?.cwd || this.#beginning.cwd;
  }

  get info(): SessionInfo {
    return { id: this.id, cwd: this.cwd };
  }

  /** The state after the last finished command, for a process that must not wait for the running one. */
  get origin(): Origin {
    return this.#originWith(this.#applying + this.#pending);
  }

  setEnv(env: Env): void {
    this.options.env = { ...this.options.env, ...env };
    this.pass(env);
  }

  /** Changes the shell's variables, though not those that it would begin again with. */
  pass(env: Env): void {
    this.#pending += envScript(env);
  }

  /** Runs a command after those before it. Its timeout counts from its own start. */
  async run(program: Program, options: RunOptions): Promise<Outcome> {
    const ran = await this.#queue.runUnlessAborted(options.signal, async () => {
      this.#refuseIfDeleted();
      const job = await this.#runNow(program, options);
      this.#refuseIfDeleted();
      return job;
    });
    return ran?.done ?? NEVER_RAN;
  }

  async end(): Promise<void> {
    this.#deleted = true;
    await endAll(({ mark }) => mark !== undefined && scopeOf(mark) === this.scope, END_GRACE_MS);
  }

  async #runNow(program: Program, options: RunOptions): Promise<Job> {
    workspace();
    const cwd = program.cwd && requireDirectory(resolvePath(this.cwd, program.cwd, this.environment.variables));
    const job = new Job((mark, fds) => this.#launch({ ...program, cwd }, mark, fds), { ...options, scope: this.scope });
    options.onStart?.(job);
    const outcome = await Promise.race([
      job.done,
      ...(options.released ? [options.released.then(() => undefined)] : []),
    ]);
    if (!outcome) {
      const shell = this.#shell;
      void job.done.then(() => shell?.end());
      [this.#shell, this.#pending, this.#applying] = [undefined, this.#applying + this.#pending, ""];
      return job;
    }

    const state = this.#shell?.state;
    if (state && state !== this.#state) this.#state = state;
    else this.#pending = this.#applying + this.#pending;
    this.#applying = "";
    // A shell that `set -e` ended would be ended again by the next failure, in a command that never asked.
    this.#keepErrexit = !outcome.shellExited;
    this.reset = outcome.shellExited === true && options.onShellExit === "reset";
    if (this.reset) {
      this.#state = undefined;
      this.#beginning = this.#begin();
    }
    return job;
  }

  #launch(program: Program, mark: Mark, fds: Stdio["fds"]): Launched {
    if (!this.#shell?.alive) this.#shell = new Shell(this.#originWith(""), mark);
    this.#applying = this.#pending;
    this.#pending = "";
    return this.#shell.run(program, this.#applying, mark, fds);
  }

  #begin(): Origin {
    return { cwd: this.options.cwd ?? WORKSPACE, variables: withEnv(this.environment.variables, this.options.env) };
  }

  #originWith(changes: string): Origin {
    if (!this.#state) return changes ? { ...this.#beginning, script: Buffer.from(changes) } : this.#beginning;
    // The script brings every variable, so that one which was unset stays unset.
    const script = Buffer.concat([this.#state.script(this.#keepErrexit), Buffer.from(changes)]);
    return { cwd: this.cwd, variables: {}, script };
  }

  #refuseIfDeleted(): void {
    if (!this.#deleted) return;
    const message = `Session '${this.id}' was destroyed during command execution.`;
    throw new SandloftError("SESSION_DESTROYED", message, { sessionId: this.id });
  }
}

/** Where a command runs: in a session, or in none. */
export interface Place {
  scope: number;
  origin: Origin;
}

export class Sessions {
  readonly #all = new Map<string, Session>();
  readonly #sessionless = newScope();

  constructor(private readonly environment: Environment) {
    environment.onChange((network) => {
      for (const session of this.#all.values()) session.pass(network);
    });
  }

  list(): SessionInfo[] {
    return Array.from(this.#all.values(), (session) => session.info);
  }

  async create(id: string, options: SessionOptions): Promise<Session> {
    const cwd = options.cwd && requireDirectory(resolvePath(workspace(), options.cwd, this.environment.variables));
    if (this.#all.get(id)?.reset) await this.delete(id);
    if (this.#all.has(id)) {
      throw new SandloftError("SESSION_ALREADY_EXISTS", `Session '${id}' already exists.`, { sessionId: id });
    }
    return this.#add(id, { ...options, cwd });
  }

  /** The session of that name, made if there is none. */
  open(id: string): Session {
    return this.#all.get(id) ?? this.#add(id, {});
  }

  async delete(id: string): Promise<void> {
    const session = this.#all.get(id);
    if (!session) throw new SandloftError("SESSION_NOT_FOUND", `Session '${id}' not found.`, { sessionId: id });
    this.#all.delete(id);
    await session.end();
  }

  place(id: string | undefined): Place {
    if (id !== undefined) return this.open(id);
    return { scope: this.#sessionless, origin: { cwd: workspace(), variables: this.environment.variables } };
  }

  /** The timeout of a foreground command that sets none. */
  timeoutOf(id: string | undefined): number | undefined {
    const fromImage = Math.min(Number(this.environment.variables.COMMAND_TIMEOUT_MS), LIMITS.timeoutMs);
    return this.#all.get(id ?? "")?.options.timeoutMs ?? (fromImage > 0 ? fromImage : undefined);
  }

  /** Makes a path absolute, without waiting for any command. */
  resolve(path: string, id: string | undefined): string {
    return resolvePath(this.#all.get(id ?? "")?.cwd ?? WORKSPACE, path, this.environment.variables);
  }

  #add(id: string, options: SessionOptions): Session {
    if (this.#all.size >= LIMITS.sessions) {
      throw new SandloftError(
        "LIMIT_EXCEEDED",
        `A sandbox has at most ${LIMITS.sessions} sessions. Delete some first.`,
      );
    }
    const session = new Session(id, this.environment, options);
    this.#all.set(id, session);
    return session;
  }
}
