import type { ServiceSpec, ServiceState } from "../../../src/protocol/services.ts";
import type { BackgroundProcess } from "./process.ts";

const BACK_OFF = { firstMs: 100, mostMs: 30_000 };
/** A run this long counts as having worked, and the back-off begins again. */
const STEADY_MS = 10_000;
/** A service is failing after this many runs in a row that each failed within this time. */
const CRASHES = { inARow: 3, withinMs: 60_000 };
/** A run this short has crashed, whatever its exit code. */
const AT_ONCE_MS = 1000;
const CHECK_EVERY = { firstMs: 20, mostMs: 1000 };

/** What a service needs of its supervisor. */
export interface Surroundings {
  launch(spec: ServiceSpec, previous: BackgroundProcess | undefined): BackgroundProcess;
  check(spec: ServiceSpec, signal: AbortSignal): Promise<boolean>;
  find(name: string): Service | undefined;
  /** Nothing may start during the last save, but the sleep can still be called off. */
  isFrozen(): boolean;
}

/** One command that is run again whenever it ends. */
export class Service {
  #process: BackgroundProcess | undefined;
  /** Ends the current loop of runs. Absent while stopped. */
  #loop: AbortController | undefined;
  #run: { startedAt: number; isReady: boolean } | undefined;
  #isWaiting = false;
  #restarts = 0;
  #exitCode: number | undefined;
  #crashes = { count: 0, longestMs: 0 };

  constructor(
    readonly spec: ServiceSpec,
    private readonly around: Surroundings,
  ) {}

  get state(): ServiceState {
    return { status: this.#status, restarts: this.#restarts, exitCode: this.#exitCode };
  }

  start(): void {
    if (this.#loop) return;
    this.#loop = new AbortController();
    this.#supervise(this.#loop.signal).catch(console.error);
  }

  async stop(): Promise<void> {
    this.#loop?.abort();
    [this.#loop, this.#run] = [undefined, undefined];
    await this.#process?.kill();
  }

  /** Whether the present run has passed its check. A port is probed only for those who ask, since a server may log each probe. */
  async isReady(signal: AbortSignal): Promise<boolean> {
    const run = this.#run;
    if (run && !run.isReady && !this.spec.ready) run.isReady = await this.around.check(this.spec, signal);
    return run !== undefined && run === this.#run && run.isReady;
  }

  get #status(): ServiceState["status"] {
    const run = this.#run;
    const { count, longestMs } = this.#crashes;
    const hasRecovered = run && performance.now() - run.startedAt > Math.max(STEADY_MS, 2 * longestMs);
    if (this.#isWaiting) return "waiting";
    if (count >= CRASHES.inARow && !hasRecovered) return "failing";
    return !run ? "restarting" : this.spec.ready && !run.isReady ? "starting" : "running";
  }

  async #supervise(stopped: AbortSignal): Promise<void> {
    for (let pauseMs = BACK_OFF.firstMs; !stopped.aborted; pauseMs = Math.min(pauseMs * 2, BACK_OFF.mostMs)) {
      if (this.spec.after?.length) await this.#awaitOthers(this.spec.after, stopped);
      if (stopped.aborted) return;
      if (this.#process) this.#restarts++;
      const process = this.around.launch(this.spec, this.#process);
      const run = { startedAt: performance.now(), isReady: false };
      const over = new AbortController();
      [this.#process, this.#run] = [process, run];
      if (this.spec.ready) {
        void this.#until(() => this.around.check(this.spec, over.signal), over.signal).then(() => {
          run.isReady = true;
        });
      }
      this.#exitCode = (await process.done).exitCode;
      over.abort();
      if (stopped.aborted) return;
      this.#run = undefined;
      const lastedMs = performance.now() - run.startedAt;
      const crashed = lastedMs < (this.#exitCode === 0 ? AT_ONCE_MS : CRASHES.withinMs) && !this.around.isFrozen();
      const { count, longestMs } = this.#crashes;
      this.#crashes = crashed
        ? { count: count + 1, longestMs: Math.max(longestMs, lastedMs) }
        : { count: 0, longestMs: 0 };
      // What it left behind may be holding the port.
      if (!this.around.isFrozen()) await process.kill();
      if (lastedMs > STEADY_MS) pauseMs = BACK_OFF.firstMs;
      do await Bun.sleep(pauseMs);
      while (this.around.isFrozen());
    }
  }

  async #awaitOthers(names: string[], stopped: AbortSignal): Promise<void> {
    const areReady = async (): Promise<boolean> =>
      (await Promise.all(names.map((name) => this.around.find(name)?.isReady(stopped)))).every(Boolean);
    this.#isWaiting = true;
    await this.#until(async () => (await areReady()) && !this.around.isFrozen(), stopped);
    // A later loop may be the one that is waiting by now.
    if (!stopped.aborted || !this.#loop) this.#isWaiting = false;
  }

  async #until(holds: () => Promise<boolean>, signal: AbortSignal): Promise<void> {
    for (let pauseMs = CHECK_EVERY.firstMs; !signal.aborted; pauseMs = Math.min(pauseMs * 1.3, CHECK_EVERY.mostMs)) {
      if (!this.around.isFrozen() && (await holds())) return;
      await Bun.sleep(pauseMs);
    }
  }
}
