import type { Command, Env } from "../process.ts";

export interface Engine {
  /** The whole environment in which wrangler and `docker` use this engine. */
  env: Env;
  /** Wraps a command so that it runs in the engine's network. */
  inNetwork(command: Command): Command;
}
