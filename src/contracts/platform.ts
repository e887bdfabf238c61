import type { Alarm } from "./alarm.ts";
import type { Blobs } from "./blobs.ts";
import type { Bodies } from "./bodies.ts";
import type { Clock } from "./clock.ts";
import type { Config } from "./config.ts";
import type { Database } from "./database.ts";
import type { Fleet } from "./fleet.ts";
import type { Machine } from "./machine.ts";
import type { Peers } from "./peers.ts";

/** All that one instance of an object has of the world. `cloudflare/` gives the real one, and the simulation another. */
export interface Platform {
  /** The name by which the object was reached, or else its ID. */
  name: string;
  /** Whose object it is. Absent for the operator. `peers` are of the same tenant. */
  tenant?: string;
  objectId: string;
  database: Database;
  clock: Clock;
  alarm: Alarm;
  config: Config;
  peers: Peers;
  bodies: Bodies;
  /** Absent in a deployment that has no bucket. */
  blobs: Blobs | undefined;
  /** Absent in a deployment that has no Registry. */
  fleet: Fleet | undefined;
}

export interface SandboxPlatform extends Platform {
  machine: Machine;
}
