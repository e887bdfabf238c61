// What the Worker itself says of a missing compatibility flag, as it must once deployed.
import { afterAll, expect, test } from "vitest";
import { Sandloft } from "../../src/sdk/client.ts";
import { API_KEY, startWrangler } from "../wrangler.ts";
import { auth } from "./client.ts";

const { origin, stop } = await startWrangler("test/e2e/migrated/few-flags.toml");
afterAll(stop);

test("network rules are refused with the name of the flag that they need", async () => {
  const created = new Sandloft({ url: origin, apiKey: API_KEY }).create({ network: { allow: ["example.test"] } });
  await expect(created).rejects.toMatchObject({
    code: "NOT_SUPPORTED",
    message: expect.stringContaining("enable_ctx_exports"),
  });
});

test("the configuration's warnings name each flag that is missing", async () => {
  const { warnings } = await (await fetch(`${origin}/v1/config`, { headers: auth })).json();
  const text = JSON.stringify(warnings);
  const missing = ["enable_ctx_exports", "enhanced_error_serialization", "enable_request_signal"];
  for (const flag of [...missing, "request_signal_passthrough"]) expect(text).toContain(flag);
  expect(text).not.toContain("containers_pid_namespace");
});
