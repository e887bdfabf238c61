// A command over HTTP, by a tenant with the audit trail on, beside the operator's with it on and with it off.
import assert from "node:assert/strict";
import { Sandloft } from "../../src/sdk/client.ts";
import { API_KEY, startWrangler } from "../wrangler.ts";
import { compare } from "./measure.ts";

export async function tenants(client, { origin }) {
  const unaudited = await startWrangler("test/bench/wrangler.toml", {
    profile: null,
    vars: { SANDLOFT_AUDIT_DAYS: 0 },
  });
  const { id } = await client.createTenant("bench");
  try {
    const clients = [
      new Sandloft({ url: origin, apiKey: (await client.createKey(id)).key }),
      client,
      new Sandloft({ url: unaudited.origin, apiKey: API_KEY }),
    ];
    const boxes = await Promise.all(clients.map((each) => each.create({ persist: [] })));
    const [tenant, audited, plain] = boxes.map(
      (box) => async () => assert.equal((await box.exec("echo hi", { session: "s" })).stdout, "hi\n"),
    );
    // The first server has two sandboxes, and would otherwise be the warmer.
    for (let i = 0; i < 1000; i++) await Promise.all([tenant(), audited(), plain(), plain()]);
    const rows = [
      await compare("a tenant's command, beside the operator's", 1.1, tenant, audited, { rounds: 60 }),
      await compare("the same, beside the operator's with no audit trail", 1.1, tenant, plain, {
        rounds: 30,
        batch: 100,
      }),
    ];
    await Promise.all(boxes.map((box) => box.destroy()));
    return rows;
  } finally {
    await Promise.all([client.deleteTenant(id), unaudited.stop()]);
  }
}
