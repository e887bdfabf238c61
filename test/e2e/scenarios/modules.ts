// `sandloft/bridge` and `sandloft/opencode`.
import assert from "node:assert/strict";
import { bridge, resolveWorkspacePath, shellQuote } from "../../../src/faces/bridge/index.ts";
import {
  createOpencode,
  createOpencodeServer,
  OpencodeStartupError,
  proxyToOpencode,
} from "../../../src/faces/compat/opencode.ts";
import { getSandbox } from "../../../src/index.ts";
import { fails, like, scenario } from "../worker/scenario.ts";

scenario("bridge() serves its routes under any prefix and binding, and never without a key", async ({ env }) => {
  const worker = bridge(
    { fetch: () => new Response("own") },
    { bindings: { sandbox: "Boxes" }, apiRoutePrefix: "/api", healthRoute: "/up" },
  );
  const bound = { Boxes: env.Sandbox, Registry: env.Registry, SANDBOX_API_KEY: "bridge-key" };
  const ask = (method, path, { body, key = "bridge-key", given = bound } = {}) =>
    worker.fetch(
      new Request(`http://app.example${path}`, {
        method,
        body: body && JSON.stringify(body),
        headers: { authorization: `Bearer ${key}` },
      }),
      given,
      {},
    );
  const json = async (...args) => (await ask(...args)).json();
  like(
    [await json("GET", "/up", { key: "" }), await json("GET", "/up", { given: {} })],
    [{ ok: true }, { ok: false, errors: [/Boxes/] }],
  );
  like(await (await ask("POST", "/v1/sandbox")).text(), "own");
  for (const [method, path] of [
    ["POST", "/api/sandbox"],
    ["GET", "/api/pool/stats"],
    ["GET", "/api/openapi"],
  ])
    for (const wrong of [{ key: "wrong" }, { given: { Boxes: env.Sandbox } }])
      like((await ask(method, path, wrong)).status, 401);

  const { id } = await json("POST", "/api/sandbox");
  const at = `/api/sandbox/${id}`;
  try {
    await env.BACKUP_BUCKET.put(`${id}/file`, "mounted");
    like(
      await json("POST", `${at}/mount`, {
        body: { binding: "BACKUP_BUCKET", mountPath: "/workspace/m", options: { prefix: `/${id}` } },
      }),
      { ok: true },
    );
    like(await (await ask("GET", `${at}/file/workspace/m/file`)).text(), "mounted");
    like(await json("POST", `${at}/unmount`, { body: { mountPath: "/workspace/m" } }), { ok: true });
    const stats = await json("GET", "/api/pool/stats");
    assert.equal(stats.assigned > 0, env.Registry !== undefined);
    like((await ask("POST", "/api/pool/shutdown-prewarmed")).status, env.Registry ? 200 : 502);
    assert.ok((await json("GET", "/api/openapi.json")).paths["/api/sandbox/{id}/exec"].post);
  } finally {
    await ask("DELETE", at);
  }
  like(
    [resolveWorkspacePath("a/../b"), resolveWorkspacePath("../etc"), shellQuote("it's")],
    ["/workspace/b", null, "'it'\\''s'"],
  );
});

scenario("WarmPool gives each ID one sandbox, for as long as that exists", async ({ env }) => {
  const [pool, id] = [env.WarmPool.getByName("global-pool"), crypto.randomUUID()];
  const [name, same] = await Promise.all([pool.getContainer(id), pool.getContainer(id)]);
  const box = getSandbox(env.Sandbox, name);
  await box.stop();
  await pool.reportStopped(name);
  like([same, await pool.lookupContainer(id)], [name, name]);
  await box.destroy();
  await pool.reportStopped(name);
  like(await pool.lookupContainer(id), null);
});

/** OpenCode is no part of the image, so this answers in its place with what it was started with. */
const PROGRAM = `#!/usr/bin/env bun
const { OPENCODE_CONFIG_CONTENT: config, ANTHROPIC_API_KEY: key } = process.env;
Bun.serve({ port: Number(process.argv[4]), fetch: () => Response.json({ directory: process.cwd(), config, key }) });`;

scenario(
  "an OpenCode server is started once, reached by the real client, and explained when it fails",
  async ({ own }) => {
    const box = own();
    await fails(createOpencodeServer(box), OpencodeStartupError, { context: { port: 4096, stderr: /not found/ } });
    await box.writeFile("/usr/local/bin/opencode", PROGRAM);
    await box.exec("chmod +x /usr/local/bin/opencode; mkdir 'my app'");
    const options = {
      directory: "/workspace/my app",
      config: { provider: { anthropic: { options: { apiKey: "k" } } } },
    };
    const [{ client, server }] = await Promise.all([createOpencode(box, options), createOpencodeServer(box, options)]);
    like((await client.path.get()).data, {
      directory: options.directory,
      key: "k",
      config: JSON.stringify(options.config),
    });
    const page = await proxyToOpencode(new Request("https://app.example/"), box, server);
    like([page.status, page.headers.get("location")], [302, "https://app.example/?url=https%3A%2F%2Fapp.example"]);
    like(await (await proxyToOpencode(new Request("https://app.example/path"), box, server)).json(), { key: "k" });
    await server.close();
  },
);
