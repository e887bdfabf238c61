import { ValidationFailedError } from "../../../src/index.ts";
import { fails, like, scenario } from "../worker/scenario.ts";

const curl =
  (box) =>
  async (url, ...more) =>
    (await box.exec(["curl", "-sSm20", "-w", " %{http_code}", url, ...more])).stdout;

scenario("outbound: the handlers and host lists of 0.x cover HTTP and HTTPS, and change live", async ({ own, env }) => {
  const box = own({}, env.Outbound);
  const get = curl(box);
  like(await get("http://kv.test/a"), "Outbound http://kv.test/a function 200");
  like(await get("https://kv.test/a"), "Outbound https://kv.test/a function 200");
  like([await get("https://Denied.test./"), await get("https://plain.test/")], [/ 520$/, "ok 200"]);
  like(await get("https://throws.test/"), /^(?!.*private).*log says why.\n 502$/);
  await box.greet("you");
  like(await get("https://a.greet.test/"), "hello you 200");
  await box.removeOutboundByHost("*.greet.test");
  await box.setOutboundHandler("greet", { name: "all" });
  await box.allowHost("a.greet.test");
  await box.stop();
  like([await get("https://a.greet.test/"), await get("https://kv.test/")], ["hello all 200", / 520$/]);
  await box.denyHost("a.greet.test");
  like(await get("https://a.greet.test/"), / 520$/);
  like((await box.getEgressLog()).at(-1), { host: "a.greet.test", verdict: "blocked", status: 520 });
  await fails(box.setOutboundHandler("absent"), ValidationFailedError, { message: /not found/ });
  await fails(box.denyHost("10.0.0.0/8"), ValidationFailedError, { message: /range/ });
});

scenario("outbound: a handler that is a static field works, behind a policy", async ({ own, env }) => {
  const get = curl(own({ network: { deny: ["no.test"] } }, env.Fields));
  like(
    [await get("https://a.test/b?c", "-dbody"), await get("https://no.test/")],
    ["field https://a.test/b?c body 200", / 403$/],
  );
});

scenario("outbound: a host list can come to a running sandbox that had none", async ({ own }) => {
  const box = own();
  await box.exec("true");
  await box.setAllowedHosts(["plain.test"]);
  like((await box.exec(`node -e 'fetch("https://plain.test").then((r) => r.text()).then(console.log)'`)).stdout, "ok");
  like(await curl(box)("https://other.test/"), / 520$/);
  await box.denyHost("plain.test");
  await box.removeDeniedHost("plain.test");
  like(await curl(box)("https://plain.test/"), "ok 200");
  await box.allowHost("other.test");
  await box.removeAllowedHost("plain.test");
  like(await curl(box)("https://plain.test/"), / 520$/);
});
