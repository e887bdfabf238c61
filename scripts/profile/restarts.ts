import type { Answer, ContainerSpec, EngineApi } from "./engine-api.ts";

interface Inspected {
  State: { OOMKilled: boolean; ExitCode: number };
}

/** Cloudflare restarts a container that ran out of memory, on a new disk, and its object hears nothing of that. */
export class Restarts {
  readonly #engine: EngineApi;
  /** Of the containers that are meant to be running. */
  readonly #specs = new Map<string, ContainerSpec>();

  constructor(engine: EngineApi) {
    this.#engine = engine;
  }

  expect(name: string, spec: ContainerSpec): void {
    this.#specs.set(name, spec);
  }

  forget(name: string): void {
    this.#specs.delete(name);
  }

  /** The engine's answer to a wait for the container, once it has ended for any other reason. */
  async wait(name: string, signal: AbortSignal): Promise<Answer> {
    const engine = this.#engine;
    for (;;) {
      const ended = await engine.send("POST", `/containers/${name}/wait`, undefined, signal);
      const spec = this.#specs.get(name);
      const state = spec && (await engine.inspect<Inspected>("containers", name))?.State;
      if (!state?.OOMKilled || state.ExitCode !== 137 || this.#specs.get(name) !== spec) return ended;
      await engine.send("DELETE", `/containers/${name}?force=true`);
      if (this.#specs.get(name) !== spec) return ended;
      await engine.send("POST", `/containers/create?name=${name}`, spec);
      if ((await engine.send("POST", `/containers/${name}/start`)).status >= 400) return ended;
    }
  }
}
