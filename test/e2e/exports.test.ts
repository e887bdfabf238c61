import { expect, onTestFinished } from "vitest";
import { recipe, Sandloft } from "../../src/sdk/client.ts";
import { API_KEY } from "../wrangler.ts";
import { call, origin, send, test, unique } from "./client.ts";

const client = new Sandloft({ url: origin, apiKey: API_KEY });
const fileOf = async (kind, name) => Buffer.from(await new Response(await client.export(kind, name)).bytes());

function owned(kind) {
  const name = unique();
  onTestFinished(() => send("DELETE", `/${kind}s/${name}`));
  return name;
}

test("a sleeper moves with its settings, services and checkpoints, in parts, and without its secret", async ({
  create,
  named,
}) => {
  const network = { allow: ["api.test"], secrets: { KEY: { value: "the-secret-value", hosts: ["api.test"] } } };
  const source = await create({ network, env: { A: "b" }, labels: { team: "x" }, persist: ["/workspace", "/data"] });
  await source.post("/services", { name: "idle", command: "sleep 999" });
  await source.sh("head -c 20M /dev/urandom >big; ln big hard; echo 1 >/data/v");
  await source.post("/checkpoints", { name: "first" });
  await source.sh("head -c 15M /dev/urandom >more; echo 2 >/data/v");
  const files = await source.fingerprint();
  await source.post("/sleep");
  const file = await fileOf("sandbox", source.id);
  expect([
    await source.state(),
    /the-secret-value|"sealed"/.test(file.toString("latin1")),
    file.length < 36 * 2 ** 20,
  ]).toEqual(["asleep", false, true]);
  const copy = named();
  expect(await client.import("sandbox", copy.id, file)).toMatchObject({
    state: "asleep",
    env: { A: "b" },
    labels: { team: "x" },
    network: { allow: ["api.test"] },
    leftOut: [expect.stringContaining("KEY")],
  });
  const listed = async (box) => (await box.get("/checkpoints")).checkpoints.map(({ version: _, ...rest }) => rest);
  expect([await listed(copy), await copy.read("/data/v", { checkpoint: "first" })]).toEqual([
    await listed(source),
    "1\n",
  ]);
  expect([await copy.fingerprint(), (await copy.get("/services")).services]).toMatchObject([
    files,
    [{ name: "idle", status: "running" }],
  ]);
  await copy.expectSoundStore();
});

test("a file that is cut, damaged or something else is refused by name, and creates nothing", async ({
  create,
  named,
}) => {
  const source = await create();
  await source.sh("head -c 3M /dev/urandom >big");
  const [file, copy, volume] = [await fileOf("sandbox", source.id), named(), owned("volume")];
  const BAD = [
    [file.subarray(0, -1), "ended inside a frame"],
    [Buffer.from(file).fill(0, 2e6, 2e6 + 9), "does not match its name"],
    [Buffer.concat([file, file.subarray(16)]), "goes on after its end"],
    [Buffer.from("PK something else"), "is not a Sandloft export"],
    [Buffer.alloc(0), "is not a Sandloft export"],
  ];
  for (const [bytes, cause] of BAD) {
    await expect(copy.call("PUT", "/import", bytes)).rejects.toMatchObject({
      status: 400,
      code: "INVALID_EXPORT",
      message: expect.stringContaining(cause),
    });
    await copy.expectNothingLeft();
  }
  await expect(client.import("volume", volume, file)).rejects.toThrow("holds a sandbox, and not a volume");
  expect((await send("GET", `/volumes/${volume}`)).status).toBe(404);
  await expect(source.call("PUT", "/import", file)).rejects.toMatchObject({ code: "SANDBOX_EXISTS" });
  const { token } = await source.post("/tokens", {});
  expect((await copy.send("PUT", "/import", file, { headers: { authorization: `Bearer ${token}` } })).status).toBe(403);
  expect((await copy.send("PUT", "/import", file)).status).toBe(201);
});

test("a volume and a template move too, and the template is built again from its recipe", async ({ create }) => {
  const [volume, newVolume, template, newTemplate] = ["volume", "volume", "template", "template"].map(owned);
  await call("POST", "/volumes", { name: volume });
  const writer = await create({ volumes: [{ name: volume, path: "/v" }] });
  await writer.sh("head -c 18M /dev/urandom >/v/data");
  const data = await writer.fingerprint({ root: "/v" });
  await writer.destroy();
  await client.buildTemplate(template, recipe().run("echo installed >/opt/tool"));
  await client.import("volume", newVolume, await client.export("volume", volume));
  await client.import("template", newTemplate, await client.export("template", template));
  const box = await create({ from: newTemplate, volumes: [{ name: newVolume, path: "/v" }] });
  expect([await box.read("/opt/tool"), await box.fingerprint({ root: "/v" })]).toEqual(["installed\n", data]);
  await box.destroy();
});
