// Saves and restores over HTTP, through the compiled agent, with its own writers and services.
import { afterEach, expect, test } from "bun:test";
import { api, post, request, until } from "./agent.ts";
import { cleanUp, sh, Workspace, wireOver } from "./workspace.ts";

afterEach(cleanUp);

test("the agent's own writes are saved whole, and its services go on from a restore", async () => {
  const workspace = new Workspace();
  const { root } = workspace;
  workspace.wire = wireOver(request);
  const archives = ["one", "two"].map((word) =>
    Buffer.from(sh(`cd $(mktemp -d); echo ${word} | tee {1..40} > /dev/null; tar c .`), "latin1"),
  );
  const replace = (n) => request(`/archive?path=${root}/site&replace=true`, { method: "PUT", body: archives[n % 2] });
  expect((await replace(0)).status).toBe(200);
  let replacing = true;
  const writer = (async () => {
    for (let n = 1; replacing; n++) await (await replace(n)).text();
  })();
  for (const seen = new Set(); seen.size < 2; ) {
    for (let i = 0; i < 8; i++) {
      await workspace.save();
      const words = new Set(Array.from({ length: 40 }, (_, n) => String(workspace.saved(`site/${n + 1}`))));
      expect([["one\n"], ["two\n"]]).toContainEqual([...words]);
      seen.add([...words][0]);
    }
  }
  replacing = false;
  await writer;

  const open = (services) => post("/sync/open", { first: false, env: { FROM_SANDBOX: "yes" }, roots: [], services });
  const checkpoint = await workspace.checkpoint();
  await open([{ name: "counter", command: "echo started >> starts; sleep 4324", cwd: root }]);
  try {
    await until(() => workspace.sh("cat starts 2>&1 || :") === "started\n");
    await api.exec({ command: `echo more >> ${root}/starts` });
    expect(await workspace.restore(checkpoint)).toMatchObject({ restarted: ["counter"], ended: [] });
    await until(() => workspace.sh("cat starts 2>&1 || :") === "started\n");
    expect((await (await post("/sync/status")).json()).progress).toBeGreaterThan(0);
  } finally {
    await open([]);
  }
}, 30_000);
