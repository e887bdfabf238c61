import { expect, onTestFinished } from "vitest";
import { recipe, Sandloft } from "../../src/sdk/client.ts";
import { API_KEY } from "../wrangler.ts";
import { call, docker, origin, send, test, unique, until, visit } from "./client.ts";

const client = new Sandloft({ url: origin, apiKey: API_KEY });

function template() {
  const name = unique();
  onTestFinished(() => send("DELETE", `/templates/${name}`));
  return name;
}

test("a recipe's steps and services reach every sandbox, and a template can build on it", async ({ create }) => {
  const [name, child] = [template(), template()];
  const tools = recipe({ size: "basic" })
    .copy("/opt/bin/greet", "#!/bin/sh\necho hello $WHO", { mode: "755" })
    .env({ WHO: "$world" })
    .env({ PATH: "/opt/bin:$PATH" }, { expand: true })
    .user("user")
    .workdir("/srv/app")
    .run("greet | tee made")
    .service({ name: "web", command: "python3 -m http.server $PORT", port: 8000, cwd: "/srv/app" });
  let log = "";
  const onLog = (text) => {
    log += text;
  };
  expect(await client.buildTemplate(name, tools, { onLog })).toMatchObject({ version: 1, status: "ready" });
  expect(log).toMatch(/Step 6 of 6 \(run greet \| tee made\)\nhello \$world\n.*Version 1 is ready\n$/s);
  expect(await call("GET", `/templates/${name}/logs`)).toEqual({ version: 1, status: "ready", log });
  expect((await send("POST", "/templates", { name, ...tools.toJSON() })).status).toBe(200);
  const steps = [
    { copy: { to: "/tmp", name: "in", text: "greet" } },
    { run: "$(cat $IN) >own", with: { IN: "/tmp/in" } },
  ];
  expect((await send("POST", "/templates", { name: child, from: name, steps })).status).toBe(202);
  const box = await create({ from: child });
  expect([await box.sh("greet; cat own; stat -c %U /srv/app/made"), (await box.get()).size]).toEqual([
    "hello $world\nhello $world\nuser\n",
    "basic",
  ]);
  const [{ url }] = (await box.get("/services")).services;
  await until(async () => (await visit(`${url}made`)).text === "hello $world\n");
});

test("a failed build names its step, and a snapshot that is gone is built again", async ({ create }) => {
  const name = template();
  const good = recipe().run("date +%N | tee /opt/built >built");
  await client.buildTemplate(name, good);
  await expect(client.buildTemplate(name, good.user("nobody-here"))).rejects.toThrow(
    /Version 2 .* Step 2 of 2 \(user nobody-here\) failed/,
  );
  const first = await create({ from: name });
  const [built, { system }] = [await first.sh("cat /opt/built"), (await first.tap("record")).saves];
  await first.destroy();
  await until(() => docker("rmi", "-f", `workerd-container-snap-${system.id}`).catch(() => false));
  const second = await create({ from: name });
  expect(await second.sh("cmp built /opt/built && cat built")).not.toBe(built);
  expect(await call("GET", `/templates/${name}`)).toMatchObject({ version: 3, status: "ready" });
});

test("a template of a sandbox says what it leaves out, and can keep the policy", async ({ create }) => {
  const network = { allow: ["api.test"], secrets: { KEY: { value: "the-secret-value", hosts: ["api.test"] } } };
  const [source, plain, guarded] = [await create({ network }), template(), template()];
  expect((await call("POST", "/templates", { name: plain, sandbox: source.id })).leftOut).toEqual([
    expect.stringContaining("Installed packages"),
    expect.stringContaining("keepNetwork"),
  ]);
  const kept = await call("POST", "/templates", { name: guarded, sandbox: source.id, keepNetwork: true });
  expect([kept.leftOut.length, kept.settings.network.secrets]).toEqual([1, { KEY: { hosts: ["api.test"] } }]);
  expect((await (await create({ from: guarded })).get()).network).toEqual(kept.settings.network);
});

test.for([
  [{}, 'Give "sandbox" or "steps"'],
  [{ steps: [{}] }, "steps.0: must have exactly one of"],
  [{ steps: [{ run: "a", user: "b" }] }, "steps.0: must have exactly one of"],
  [{ steps: [{ copy: { to: "a" } }] }, 'steps.0.copy: must have exactly one of "text"'],
  [{ steps: [], sandbox: "a" }, '"steps" is for a recipe'],
  [{ steps: [], keepNetwork: true }, '"keepNetwork" needs "sandbox"'],
  [{ steps: [], image: "absent" }, "is not in wrangler.toml"],
  [{ steps: [], from: "absent" }, "There is no template 'absent'"],
  [{ steps: Array(201).fill({ run: "a" }) }, "200"],
])("a bad recipe creates nothing: %#", async ([body, cause]) => {
  const name = unique();
  await expect(call("POST", "/templates", { name, ...body })).rejects.toThrow(cause);
  expect((await send("GET", `/templates/${name}`)).status).toBe(404);
});
