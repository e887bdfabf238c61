import { existsSync } from "node:fs";
import type { Cell, CellError, CellOutcome, ContextSpec } from "../../../src/protocol/code.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { Lock } from "../../../src/protocol/lock.ts";
import {
  changesBetween,
  type Environment,
  requireDirectory,
  resolvePath,
  type Variables,
  withEnv,
  workspace,
} from "../environment.ts";
import type { MemoryFile } from "../linux/descriptors.ts";
import { Bash } from "./bash.ts";
import { type Ending, type Interpreter, Kernel } from "./kernel.ts";
import { CellOutput, type Emit } from "./output.ts";
import type { Pool } from "./pool.ts";
import { jupyterFor, NODE, PYTHON } from "./runtimes.ts";
import { dumpVariables, loadVariables } from "./variables.ts";

const ABORTED: CellError = { name: "AbortError", message: "The cell was cancelled.", traceback: [] };

function isNodes(language: string): boolean {
  return language === "javascript" || language === "typescript";
}

/** Runs one context's cells in order, on a kernel that it replaces when it has to. */
export class Context {
  readonly #queue = new Lock();
  /** The variables of an earlier kernel, for the next. */
  kept: MemoryFile | undefined;
  /** As the latest cell's description of the context had it. */
  keepsVariables = false;
  #kernel: Interpreter | undefined;
  /** Interrupts the cell that is running, for a sleep. */
  #hurry = new AbortController();
  /** The kernel has yet to be told its directory. */
  #entering = false;
  /** The directory of the session that it follows, if it follows one. */
  #followed: string | undefined;
  #moving = false;
  #count = 0;
  #ended = false;

  constructor(
    private readonly spec: ContextSpec,
    private readonly pool: Pool,
    private readonly environment: Environment,
    /** Why the variables of earlier cells are gone, until a result has said so. */
    private loss?: string,
  ) {}

  async start(): Promise<Interpreter> {
    if (this.#ended) throw new SandloftError("CONTEXT_NOT_FOUND", `Context '${this.spec.id}' was ended meanwhile.`);
    if (this.#kernel?.death) {
      if (!this.#entering) this.loss = `The kernel was restarted after the previous cell: ${this.#kernel.death}.`;
      this.#discard();
    }
    if (!this.#kernel || this.#entering) {
      workspace();
      requireDirectory(this.#directory);
    }
    this.#entering ||= !this.#kernel;
    this.#kernel ??= this.#newKernel();
    const kernel = this.#kernel;
    await kernel.ready.catch((error) => {
      // What it lacks may have been installed by the next cell.
      if (this.#kernel === kernel) this.#discard();
      throw error;
    });
    return kernel;
  }

  async run(cell: Cell, emit: Emit, given: AbortSignal): Promise<CellOutcome> {
    const cancel = AbortSignal.any([given, this.#hurry.signal]);
    const outcome = await this.#queue.runUnlessAborted(cancel, () => this.#runNow(cell, emit, cancel));
    const unrun = { executionCount: this.#count, durationMs: 0, timedOut: false, truncated: false };
    return outcome ?? { ...unrun, context: this.spec.id, cancelled: true, error: ABORTED };
  }

  /** A cell that changes its own directory keeps that, until the session's changes. */
  follow(directory: string): void {
    if (directory === this.#directory || !existsSync(directory)) return;
    this.#followed = directory;
    this.#moving = true;
  }

  /** It has variables of its own, which those of an earlier kernel must not replace. */
  get isInUse(): boolean {
    return this.#count > 0;
  }

  /** Writes its variables down, since the kernel is about to be ended. Says how many bytes they take. */
  async keep(bytes: number, deadline: number): Promise<number> {
    const kernel = this.#kernel;
    if (this.keepsVariables && !this.kept && kernel instanceof Kernel && kernel.runtime === PYTHON) {
      this.#hurry.abort();
      const left = (): number => Math.max(0, Math.floor(deadline - performance.now()));
      this.kept = await this.#queue.runUnlessAborted(AbortSignal.timeout(left()), async () =>
        this.#entering ? undefined : dumpVariables(kernel, bytes, left()),
      );
      this.#hurry = new AbortController();
      // If the sleep is called off, the next cell must not find a kernel that is half ended.
      if (this.kept) this.#discard();
    }
    return this.kept?.size ?? 0;
  }

  #newKernel(): Interpreter {
    const { language, env = {} } = this.spec;
    if (language === "bash") return new Bash(this.environment);
    if (language !== "python" && !isNodes(language)) return new Kernel(jupyterFor(language), this.#variables);
    return this.pool.take(
      language === "python" ? PYTHON : NODE,
      Object.keys(env).length > 0 ? this.#variables : undefined,
    );
  }

  async end(): Promise<void> {
    this.#ended = true;
    this.kept?.close();
    this.kept = undefined;
    await this.#kernel?.end("its context was deleted or restarted");
  }

  get #directory(): string {
    if (this.#followed !== undefined && existsSync(this.#followed)) return this.#followed;
    return resolvePath(workspace(), this.spec.cwd, this.#variables);
  }

  get #variables(): Variables {
    return withEnv(this.environment.variables, this.spec.env);
  }

  #discard(): void {
    void this.#kernel?.end("");
    this.#kernel = undefined;
  }

  async #runNow(cell: Cell, emit: Emit, cancel: AbortSignal): Promise<CellOutcome | undefined> {
    const { id, language } = this.spec;
    // Loaded on first use, so that a sandbox which runs no JavaScript holds no parser.
    const [kernel, code] = await Promise.all([
      this.start(),
      isNodes(language) ? import("./rewrite.ts").then(({ rewrite }) => rewrite(cell.code, language)) : cell.code,
    ]);
    if (cancel.aborted) return undefined;
    let notice = this.loss && `${this.loss} Its variables were reset.`;
    const { kept } = this;
    if (kept && kernel instanceof Kernel) {
      this.kept = undefined;
      notice = await loadVariables(kernel, kept);
      // They bring their directory along.
      this.#entering = false;
    }
    const executionCount = ++this.#count;
    void emit({ type: "start", executionCount });

    const timeoutMs = cell.timeoutMs ?? this.spec.timeoutMs;
    const timeout = new AbortController();
    const timer = timeoutMs ? setTimeout(() => timeout.abort(), timeoutMs) : undefined;
    const interruption = AbortSignal.any([cancel, timeout.signal]);
    // A reader that has stalled must not keep the kernel from hearing an interrupt.
    const interrupted = new Promise((resolve) => interruption.addEventListener("abort", resolve));
    const output = new CellOutput((event) => {
      const room = emit(event);
      return room && Promise.race([room, interrupted]);
    });
    const startedAt = performance.now();
    let ending: Ending = typeof code === "string" ? {} : { error: code };
    if (typeof code === "string") {
      const variables = this.#variables;
      const request = {
        number: executionCount,
        code,
        cwd: this.#entering || this.#moving ? this.#directory : undefined,
        env: changesBetween(kernel.variables, variables),
        borrowed: cell.env ?? {},
        umask: cell.umask,
        showSavedImages: cell.showSavedImages,
      };
      [kernel.variables, this.#entering, this.#moving] = [variables, false, false];
      ending = interruption.aborted ? {} : await kernel.run(request, output.listener, interruption);
    }
    clearTimeout(timer);
    output.flush();

    let error =
      ending.death === undefined
        ? ending.error
        : { name: "KernelDied", message: `The kernel died: ${ending.death}.`, traceback: [] };
    const timedOut = timeout.signal.aborted;
    if (timedOut) {
      error = { traceback: [], ...error, name: "TimeoutError", message: `The cell timed out after ${timeoutMs} ms.` };
    } else if (cancel.aborted) error = { ...ABORTED, ...error, name: ABORTED.name, message: ABORTED.message };
    const reset = ending.death ? `The kernel was restarted: ${ending.death}. Its variables were reset.` : notice;
    if (ending.death) this.#discard();
    this.loss = undefined;
    return {
      context: id,
      executionCount,
      durationMs: Math.round((performance.now() - startedAt) * 10) / 10,
      error,
      timedOut,
      cancelled: (cancel.aborted && !timedOut) || undefined,
      truncated: output.truncated,
      reset,
    };
  }
}
