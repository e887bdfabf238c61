import { messageOf } from "../../../src/protocol/errors.ts";
import { processOfService, type ServiceSpec, type ServiceState } from "../../../src/protocol/services.ts";
import type { Gate } from "../gate.ts";
import { BackgroundProcess } from "./process.ts";
import type { Sessions } from "./sessions.ts";

const BACK_OFF = { firstMs: 100, mostMs: 30_000 };
/** A run this long counts as having worked, and the back-off begins again. */
const STEADY_MS = 10_000;

type Start = (spec: ServiceSpec, previous: BackgroundProcess | undefined) => BackgroundProcess;

class Service {
  readonly state: ServiceState = { status: "running", restarts: 0 };
  #process: BackgroundProcess | undefined;
  /** Ends the current loop of runs. Absent while stopped. */
  #running: AbortController | undefined;

  constructor(
    readonly spec: ServiceSpec,
    private readonly launch: Start,
    private readonly gate: Gate,
  ) {}

  start(): void {
    if (this.#running) return;
    this.#running = new AbortController();
    this.#supervise(this.#running.signal).catch(console.error);
  }

  async stop(): Promise<void> {
    this.#running?.abort();
    this.#running = undefined;
    this.state.status = "restarting";
    await this.#process?.kill();
  }

  async #supervise(stopped: AbortSignal): Promise<void> {
    for (let pauseMs = BACK_OFF.firstMs; !stopped.aborted; pauseMs = Math.min(pauseMs * 2, BACK_OFF.mostMs)) {
      const startedAt = performance.now();
      if (this.#process) this.state.restarts++;
      const process = this.launch(this.spec, this.#process);
      this.#process = process;
      this.state.status = "running";
      const { exitCode } = await process.done;
      this.state.exitCode = exitCode;
      if (stopped.aborted) return;
      this.state.status = "restarting";
      // What it left behind may be holding the port.
      if (!this.gate.frozen) await process.kill();
      if (performance.now() - startedAt > STEADY_MS) pauseMs = BACK_OFF.firstMs;
      // Nothing may start during the last save, but the sleep can still be called off.
      do await Bun.sleep(pauseMs);
      while (this.gate.frozen);
    }
  }
}

/** Keeps the services running that the object has named. Each run is a background process, with one log for all. */
export class Supervisor {
  readonly #services = new Map<string, Service>();
  #suspended = false;

  constructor(
    private readonly sessions: Sessions,
    private readonly processes: Map<string, BackgroundProcess>,
    private readonly gate: Gate,
  ) {}

  get states(): Record<string, ServiceState> {
    return Object.fromEntries(Array.from(this.#services, ([name, { state }]) => [name, state]));
  }

  hasPort(port: number): boolean {
    return [...this.#services.values()].some(({ spec }) => spec.port === port);
  }

  /** One that is unchanged is left alone. */
  async keep(specs: ServiceSpec[]): Promise<void> {
    const outdated = [...this.#services.values()].filter(
      ({ spec }) => !specs.some((each) => Bun.deepEquals(each, spec)),
    );
    for (const { spec } of outdated) this.#services.delete(spec.name);
    await Promise.all(outdated.map((service) => service.stop()));
    for (const spec of specs) {
      if (!this.#services.has(spec.name)) this.#services.set(spec.name, new Service(spec, this.#start, this.gate));
    }
    if (!this.#suspended) this.resume();
  }

  /** Stops every service until `resume`. */
  async suspend(): Promise<void> {
    this.#suspended = true;
    await Promise.all(Array.from(this.#services.values(), (service) => service.stop()));
  }

  /** Gives the names of the services. */
  resume(): string[] {
    this.#suspended = false;
    for (const service of this.#services.values()) service.start();
    return [...this.#services.keys()];
  }

  readonly #start: Start = ({ name, command, port, cwd, env }, previous) => {
    const id = processOfService(name);
    const place = this.sessions.place(undefined);
    const input = { command, cwd, env: { ...(port && { PORT: String(port) }), ...env } };
    let process: BackgroundProcess;
    try {
      process = new BackgroundProcess(id, input, place, undefined, previous);
    } catch (error) {
      // Such as a directory that is missing, for now. It fails as a command would, with the reason in its log.
      const argv = ["bash", "-c", 'echo "$0" >&2; exit 1', messageOf(error)];
      process = new BackgroundProcess(id, { argv }, place, undefined, previous);
    }
    this.processes.set(id, process);
    return process;
  };
}
