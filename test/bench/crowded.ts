import { Directory } from "../../src/fleet/directory.ts";
import { Registry } from "../../src/index.ts";
import { NOTHING } from "../../src/protocol/usage.ts";

/** The real Registry, which can be told of sleepers that do not exist. */
export class Crowded extends Registry {
  crowd(from, to) {
    const directory = new Directory(this.ctx.storage.sql);
    for (let i = from; i < to; i++) {
      const summary = { id: `made-${i}`, state: "asleep", createdAt: String(i), labels: { team: String(i % 10) } };
      const objectId = this.env.Sandbox.idFromName(summary.id).toString();
      directory.put({ objectId, incarnation: "", summary, usage: NOTHING }, Date.now() + 86_400_000);
    }
  }
}
