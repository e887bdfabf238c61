// The scenarios again, under the configuration that a project brings from @cloudflare/sandbox 0.x.
import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { Sandloft } from "../../src/sdk/client.ts";
import { API_KEY, startWrangler } from "../wrangler.ts";

/** This one chooses an image, which the `default` policy cannot do. */
const NOT_IN_0X = /an image without Python/;
const names = (await (await fetch(`${inject("origin")}/scenarios`)).json()).filter((name) => !NOT_IN_0X.test(name));

let wrangler = null;

beforeAll(async () => {
  // The sites' certificate is trusted only by the suite's own wrangler, so this one reaches them over HTTP.
  const sites = { SITE_HTTP: inject("site"), SITE_HTTPS: inject("site") };
  wrangler = await startWrangler("test/e2e/migrated/wrangler.toml", { vars: sites });
  // No container may start unless this holds.
  expect(await (await fetch(`${wrangler.origin}/flags`)).json()).toMatchObject({ containers_pid_namespace: true });
}, 240_000);

afterAll(() => wrangler?.stop());

async function passes(name) {
  expect(await (await fetch(`${wrangler.origin}/scenarios`, { method: "POST", body: name })).text()).toBe("passed");
}

describe("under a 0.x configuration", () => {
  test.each(names)("%s", passes);

  test("a client that hangs up ends its command, and the container's process IDs are its own", async () => {
    const box = await new Sandloft({ url: wrangler.origin, apiKey: API_KEY }).create({});
    const count = async () => (await box.exec(["pgrep", "-cxf", "sleep 971"])).stdout;
    const hangUp = new AbortController();
    const headers = { authorization: `Bearer ${API_KEY}` };
    const init = { method: "POST", headers, body: '{"command":"sleep 971"}', signal: hangUp.signal };
    const sent = fetch(`${wrangler.origin}/v1/sandboxes/${box.id}/exec`, init).catch(() => {});
    await expect.poll(count).toBe("1\n");
    hangUp.abort();
    await sent;
    await expect.poll(count).toBe("0\n");
    const { events } = await box.api.call("events", {});
    expect(events.map(({ type }) => type)).not.toContain("shared-process-ids");
    await box.destroy();
  });
});
