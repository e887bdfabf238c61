import type { SaveManner } from "./disk.ts";
import type { Saved } from "./saves.ts";
import type { Held } from "./turns.ts";

export type Fate = "there" | "slept" | "lost";

/** What features have of the lifecycle. They ask for a container or for the lock, and never set a state. */
export interface Runtime {
  /** A call can go to the container at once. */
  readonly isReady: boolean;
  /** The container that `isReady` speaks of, for `recover`. */
  readonly container: string | undefined;
  /**
   * Resolves when a call can go to the container, and counts as activity until then. However many ask at once, one
   * container starts. `wake` overrides the setting `autoWake`, and `signal` ends only this caller's wait.
   */
  ready(options?: { wake?: boolean; signal?: AbortSignal }): Promise<void>;
  /** Resolves once a container, if there is one, has the present settings. Wakes nothing. */
  applySettings(): Promise<void>;
  /** Runs `work` with the lock held, once whatever a crash or an eviction left has been settled. */
  exclusively<T>(work: (held: Held) => Promise<T>): Promise<T>;
  /** The same, with new calls waiting until it is over. */
  undisturbed<T>(work: (held: Held) => Promise<T>): Promise<T>;
  /** Saves if there is a container. */
  save(held: Held, manner?: SaveManner): Promise<Saved>;
  /**
   * Changes a running container's files in place. `work` calls `begin` with no `await` since the stores moved. A failure
   * before that is thrown, as that of a save. After it the container goes, and the next one begins from the stores.
   */
  rewrite<T>(held: Held, work: (begin: () => void) => Promise<T>): Promise<T | undefined>;
  /** Serves a sandbox whose files have been copied in. */
  finishCreation(held: Held): void;
  /** After a call to `container` has failed: mends what can be mended, and says what has become of it. */
  recover(container: string | undefined, failure: unknown): Promise<Fate>;
}
