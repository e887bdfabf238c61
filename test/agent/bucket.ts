// What a store shares with others: the real record of holders, and a bucket in memory.
import { Holders } from "../../src/catalog/holders.ts";
import { systemClock } from "../../src/cloudflare/clock.ts";
import { Storage } from "../sim/database.ts";

export function sharing(packs = new Map()) {
  const database = new Storage().open(
    () => {},
    async () => {},
  );
  const holders = new Holders({ database, clock: systemClock, alarm: { set() {} } });
  const blobs = {
    reads: 0,
    put: async (key, body) => void packs.set(key, Buffer.from(await new Response(body).bytes())),
    async get(key, { offset, length }) {
      blobs.reads++;
      return packs.has(key) ? new Blob([packs.get(key).subarray(offset, offset + length)]).stream() : undefined;
    },
  };
  return { packs, blobs, holders: () => holders, onChange() {} };
}
