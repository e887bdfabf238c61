import type { Peers } from "../contracts/peers.ts";
import type { Platform } from "../contracts/platform.ts";
import type { Address } from "../protocol/tenancy.ts";
import { blobsOf } from "./blobs.ts";
import { workerdBodies } from "./bodies.ts";
import { systemClock } from "./clock.ts";
import { configOf } from "./config.ts";
import { registryOf } from "./peers.ts";

/** The contracts, over one Durable Object's state. */
export function platformOf(
  ctx: DurableObjectState,
  env: unknown,
  peers: Peers,
  address?: () => Partial<Address>,
): Platform {
  const { storage } = ctx;
  const objectId = ctx.id.toString();
  return {
    get name() {
      return address?.().name ?? objectId;
    },
    get tenant() {
      return address?.().tenant;
    },
    objectId,
    database: storage,
    clock: systemClock,
    alarm: {
      // The runtime refuses the time 0, by which a duty says "at once".
      set: (at) => void storage.setAlarm(Math.max(at, Date.now())).catch(console.error),
      clear: () => storage.deleteAlarm(),
    },
    config: configOf(env),
    peers,
    bodies: workerdBodies,
    blobs: blobsOf(env),
    fleet: registryOf(env),
  };
}
