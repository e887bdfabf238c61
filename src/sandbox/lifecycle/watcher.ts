import type { Ending } from "../../contracts/machine.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { failedWith, logUnexpected } from "../../protocol/errors.ts";
import { SYNC_PATH } from "../../protocol/sync.ts";
import type { RecordView } from "../state/records.ts";
import type { Agent } from "./agent.ts";
import type { Run } from "./run.ts";

/** How soon to listen again after the wire has failed, and how often before the next heartbeat does it. */
const RETRY = { ms: 1000, times: 5 };

interface Needs {
  records: RecordView;
  run: Run;
  agent: Agent;
  /** The running container has ended by itself. */
  onEnded(): Promise<void>;
  /** The platform has sent it SIGTERM, and will kill it within 15 minutes. */
  onLeaving(): Promise<void>;
}

/** Hears what befalls a container between calls. An eviction ends that, until the next call or alarm. */
export class Watcher {
  #ended: { container: string | undefined; exitCode: number | undefined } | undefined;
  /** The container to whose agent a request is open, or whose agent is too old to take one. */
  #listeningTo: string | undefined;

  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "machine" | "clock">,
  ) {}

  /** How the present container ended, once the platform has said. */
  get exitCode(): number | undefined {
    return this.#ended?.container === this.needs.run.container ? this.#ended?.exitCode : undefined;
  }

  follow(ended: Promise<Ending>): void {
    const { run } = this.needs;
    const { container } = run;
    ended
      .then(({ exitCode }) => {
        if (run.container !== container || run.state !== "running") return;
        this.#ended = { container, exitCode };
        return this.needs.onEnded();
      })
      .catch(logUnexpected);
    this.listen();
  }

  /** Opens the request that the agent answers at SIGTERM, unless one is open. */
  listen(): void {
    const { container, state } = this.needs.run;
    if (state !== "running" || this.#listeningTo === container) return;
    this.#listeningTo = container;
    // So that the first checkpoint need not wait for the whole manifest to be read. It reports any damage itself.
    this.needs.records.store.study().catch(() => {});
    this.#listen(container).catch(logUnexpected);
  }

  async #listen(container: string | undefined): Promise<void> {
    const { run, agent } = this.needs;
    const { machine, clock } = this.platform;
    const stillThere = (): boolean => run.container === container && machine.running;
    let leaving = false;
    for (let tries = 0; !leaving && tries < RETRY.times && stillThere(); tries++) {
      try {
        await agent.tell(SYNC_PATH.leaving, {});
        leaving = true;
      } catch (error) {
        if (failedWith(error, "ROUTE_NOT_FOUND")) return;
        if (stillThere()) await clock.sleep(RETRY.ms);
      }
    }
    try {
      if (leaving && stillThere()) await this.needs.onLeaving();
    } finally {
      if (this.#listeningTo === container) this.#listeningTo = undefined;
    }
  }
}
