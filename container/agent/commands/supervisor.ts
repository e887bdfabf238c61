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
  #stopped = false;

  constructor(
    readonly spec: ServiceSpec,
    start: Start,
    gate: Gate,
  ) {
    this.#supervise(start, gate).catch(console.error);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#process?.kill();
  }

  async #supervise(start: Start, gate: Gate): Promise<void> {
    for (let pauseMs = BACK_OFF.firstMs; !this.#stopped; pauseMs = Math.min(pauseMs * 2, BACK_OFF.mostMs)) {
      const startedAt = performance.now();
      this.#process = start(this.spec, this.#process);
      this.state.status = "running";
      const { exitCode } = await this.#process.done;
      Object.assign(this.state, { status: "restarting", exitCode });
      // What it left behind may be holding the port.
      if (!gate.frozen) await this.#process.kill();
      if (performance.now() - startedAt > STEADY_MS) pauseMs = BACK_OFF.firstMs;
      // Nothing may start during the last save, but the sleep can still be called off.
      do await Bun.sleep(pauseMs);
      while (gate.frozen);
      this.state.restarts++;
    }
  }
}

/** Keeps the services running that the object has named. Each run is a background process, with one log for all. */
export class Supervisor {
  readonly #services = new Map<string, Service>();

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
