import assert from "node:assert/strict";
import { getFleet, getSandbox, getTemplates, getVolumes, proxyToSandbox, SandboxError } from "../../../src/index.ts";
import { like, scenario, until } from "../worker/scenario.ts";

scenario("tenants: a Worker gives each its own sandboxes, and reads its list and its bill", async ({ env, own }) => {
  const [tenant, id] = [`w${crypto.randomUUID().slice(0, 8)}`, `dev-${crypto.randomUUID().slice(0, 8)}`];
  const absent = await getSandbox(env.Sandbox, id, { tenant: `${tenant}-absent` })
    .exec("true")
    .catch((error) => error);
  like([absent instanceof SandboxError, absent.message], [true, env.Registry ? /no tenant/ : /needs the Registry/]);
  if (!env.Registry) return;
  assert.throws(() => getSandbox(env.Sandbox, `-tenant:${tenant}/${id}`));
  assert.throws(() => getSandbox(env.Sandbox, id, { tenant: "a/b" }));

  await getFleet(env).createTenant(tenant);
  const [theirs, ours, fleet] = [own({ tenant }, env.Sandbox, id), own({}, env.Sandbox, id), getFleet(env, { tenant })];
  await Promise.all([theirs.writeFile("who", "theirs"), ours.writeFile("who", "ours")]);
  await theirs.createTemplate("base");
  await getVolumes(env.Sandbox, { tenant }).create("data");
  like(await getTemplates(env.Sandbox, { tenant }).list(), { templates: [{ name: "base" }] });
  const { url } = await theirs.startService({
    name: "web",
    command: "python3 -m http.server $PORT",
    port: 8000,
    access: "private",
  });
  const cookie = (await proxyToSandbox(new Request((await theirs.createLink(8000)).url), env)).headers
    .get("set-cookie")
    .split(";")[0];
  like(await (await proxyToSandbox(new Request(`${url}who`, { headers: { cookie } }), env)).text(), "theirs");
  like(await Array.fromAsync(fleet.list()), [{ id, tenant, state: "running" }]);
  await theirs.destroy();
  assert.ok((await fleet.usage()).costUsd > 0);
  await until(async () =>
    (await Array.fromAsync(fleet.audit({ keyId: "worker", sandbox: id }))).some(
      ({ operation }) => operation === "writeFile",
    ),
  );
  like((await ours.readFile("who")).content, "ours");
  await getFleet(env).deleteTenant(tenant);
});
