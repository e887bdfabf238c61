import type { Tail } from "../../../src/protocol/capture.ts";
import { messageOf } from "../../../src/protocol/errors.ts";
import { processOfService, type ServiceSpec, type ServiceState } from "../../../src/protocol/services.ts";
import type { Gate } from "../gate.ts";
import { BackgroundProcess } from "./process.ts";
import { isReady, variablesOf } from "./readiness.ts";
import type { Surroundings } from "./service.ts";
import { Service } from "./service.ts";
import type { Sessions } from "./sessions.ts";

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

  logOf(name: string): Tail | undefined {
    return this.processes.get(processOfService(name))?.log;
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
      if (!this.#services.has(spec.name)) this.#services.set(spec.name, new Service(spec, this.#around));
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

  readonly #around: Surroundings = {
    launch: (spec, previous) => this.#launch(spec, previous),
    check: (spec, signal) => isReady(spec, this.sessions.place(undefined), signal),
    find: (name) => this.#services.get(name),
    isFrozen: () => this.gate.frozen,
  };

  #launch(spec: ServiceSpec, previous: BackgroundProcess | undefined): BackgroundProcess {
    const { name, command, cwd } = spec;
    const id = processOfService(name);
    const place = this.sessions.place(undefined);
    const input = { command, cwd, env: variablesOf(spec), label: `service ${name}` };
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
  }
}
