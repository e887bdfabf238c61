import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { newPage } from "./browser.ts";
import { until, visit } from "./client.ts";
import { create as createE2b } from "./e2b-client.ts";
import { clientOf, newTenant } from "./tenant.ts";

/** Tells what it was sent, and notes each request. */
const ECHO = `bun -e 'Bun.serve({ port: process.env.PORT, websocket: { message: (s, m) => s.send(m) }, fetch(r, s) {
  require("fs").appendFileSync("/tmp/seen", r.url + "\\n");
  return s.upgrade(r) ? undefined : new Response("<h1>App</h1>" + JSON.stringify([r.url, ...r.headers]), { headers: { "content-type": "text/html" } }) } })'`;

const cookieFrom = async (link) => (await visit(link)).headers["set-cookie"][0].split(";")[0];
const statusOf = async (url, headers) => (await visit(url, { headers })).status;

test("a visitor needs a link or a token, wakes nothing without, and neither reaches the app", async () => {
  const box = await (await newTenant()).client.create({ id: "dev" });
  const { url } = await box.startService({
    name: "web",
    command: ECHO,
    port: 3000,
    access: "private",
    hostHeader: "localhost",
  });
  await box.startService({ name: "other", command: ECHO, port: 3001, access: "private" });
  expect(await box.exposePort(3000)).toMatchObject({ url, access: "private" });
  await box.sleep();
  const tokenWith = async (...scopes) => (await box.createToken({ scopes })).token;
  const refused = [
    {},
    { cookie: "__Host-sandloft=9999999999999.x" },
    { cookie: await cookieFrom((await box.createLink(3001)).url) },
    { authorization: `Bearer ${await tokenWith("read", "exec")}` },
  ];
  for (const headers of refused) expect(await statusOf(url, headers)).toBe(401);
  expect((await visit(url, { headers: { accept: "text/html" } })).text).toContain("This preview is private");

  const link = (await box.createLink(3000, { path: "/a?b=c%20d" })).url;
  const { status, headers } = await visit(link);
  expect([status, headers.location]).toEqual([302, "/a?b=c%20d"]);
  expect(headers["set-cookie"][0]).toMatch(/^__Host-sandloft=.*; Path=\/; HttpOnly; Secure;.*Partitioned/);
  const cookie = await cookieFrom(link);
  const odd = fc.constantFrom("", ".", "%", "%zz", "=", "9", "e", "-", "é", "NaN", "x".repeat(5000));
  for (const [place, text] of await fc.sample(fc.tuple(fc.nat(), odd), { seed: 1, numRuns: 150 })) {
    const damaged = (good) => good.slice(0, place % good.length) + text + good.slice((place % good.length) + 1);
    const [before, signed] = link.split("sandloft_link=");
    if (damaged(cookie) !== cookie) expect(await statusOf(url, { cookie: damaged(cookie) }), damaged(cookie)).toBe(401);
    if (damaged(signed) !== signed) expect(await statusOf(`${before}sandloft_link=${damaged(signed)}`)).toBe(401);
  }
  for (const from of [
    { origin: "https://3000-x-y.preview.test" },
    { origin: "null" },
    { "sec-fetch-site": "same-site" },
    { "sec-fetch-site": "cross-site" },
  ])
    expect(await statusOf(url, { cookie, ...from })).toBe(403);
  expect((await box.info()).state).toBe("asleep");

  const token = await tokenWith("ports");
  for (const sent of [
    { cookie: `a=b; ${cookie}` },
    { authorization: `Bearer ${token}` },
    { "x-sandloft-preview-token": token, authorization: "Bearer its-own" },
  ]) {
    const { status, text } = await visit(url, { headers: sent });
    expect([status, text.includes("a=b"), text.includes("its-own")]).toEqual([
      200,
      "cookie" in sent,
      "x-sandloft-preview-token" in sent,
    ]);
    expect(text).not.toMatch(/slt_|__Host/);
  }

  const limited = await clientOf((await box.createToken({ expiresIn: "61m" })).token)
    .sandbox("dev")
    .createLink(3000, { sessionFor: "8h" });
  expect((await visit(limited.url)).headers["set-cookie"][0]).toMatch(/Max-Age=36[3-6]\d;/);

  const brief = (await box.createLink(3000, { expiresIn: 2 })).url;
  const briefCookie = await cookieFrom(brief);
  await until(async () => (await statusOf(brief)) === 401 && (await statusOf(url, { cookie: briefCookie })) === 401);
  await box.revokeLinks(3000);
  expect([await statusOf(link), await statusOf(url, { cookie })]).toEqual([401, 401]);
  await box.exposePort(3000, { access: "link" });
  expect(await statusOf(url)).toBe(200);
});

test("a private port is private on E2B's host too", async () => {
  const { key, client } = await newTenant();
  const sandbox = await createE2b({ apiKey: key });
  const box = client.sandbox(sandbox.sandboxId);
  await box.startService({ name: "web", command: ECHO, port: 3000 });
  const url = `http://${sandbox.getHost(3000)}/`;
  expect(await statusOf(url)).toBe(200);
  await box.exposePort(3000, { access: "private" });
  await box.api.call("unexposePort", { port: 3000 });
  expect([
    await statusOf(url),
    await statusOf(url, { authorization: `Bearer ${(await box.createToken()).token}` }),
  ]).toEqual([401, 200]);
});

test("in a browser, another preview's page cannot use the cookie", async () => {
  const { client } = await newTenant();
  const [box, neighbour] = [await client.create(), await client.create()];
  const { url } = await box.startService({ name: "web", command: ECHO, port: 3000, access: "private" });
  const other = await neighbour.startService({ name: "web", command: ECHO, port: 3000 });
  const page = await newPage();
  const tryAll = (mark) =>
    page.evaluate(async (target) => {
      await fetch(target, { method: "POST", mode: "no-cors", credentials: "include" });
      for (const tag of ["img", "iframe", "script"])
        await new Promise((done) =>
          document.body.append(
            Object.assign(document.createElement(tag), { src: target, onload: done, onerror: done }),
          ),
        );
      return new Promise((done) =>
        Object.assign(new WebSocket(target.replace("http", "ws")), {
          onopen: () => done("open"),
          onerror: () => done("refused"),
        }),
      );
    }, url + mark);
  await page.goto((await box.createLink(3000)).url);
  await page.getByRole("heading", { name: "App" }).waitFor();
  expect([page.url(), await tryAll("own")]).toEqual([url, "open"]);
  await page.goto(other.url);
  expect(await tryAll("foreign")).toBe("refused");
  const seen = await box.readText("/tmp/seen");
  expect([seen.match(/own$/gm).length, /foreign|sandloft_link/.test(seen)]).toEqual([5, false]);
});

test("Vite hot-reloads in a private preview that its owner's site embeds", async () => {
  const box = await (await newTenant()).client.create();
  const tar = spawn("tar", ["-c", "-C", "examples/vite-react", "."]);
  await box.writeArchive("/workspace", Buffer.concat(await tar.stdout.toArray()));
  const { url } = await box.startService({ name: "web", command: "npm run dev", port: 5173, access: "private" });
  const link = await box.createLink(5173);
  const site = createServer((_request, response) =>
    response.setHeader("content-type", "text/html").end(`<iframe src="${link.url}"></iframe>`),
  ).listen(0, "127.0.0.1");
  await once(site, "listening");
  onTestFinished(() => void site.close());

  const page = await newPage();
  await page.goto(`http://127.0.0.1:${site.address().port}/`);
  const frame = page.frameLocator("iframe");
  await frame.getByRole("button", { name: "Clicked 0 times" }).click();
  await box.writeFile("src/App.jsx", (await box.readText("src/App.jsx")).replace("Hello", "Edited"));
  await frame.getByRole("heading", { name: "Edited from a sandbox" }).waitFor();
  expect([await frame.getByRole("button").textContent(), page.frames()[1].url()]).toEqual(["Clicked 1 times", url]);
  // The cookie is the embedding site's alone.
  expect((await page.goto(url)).status()).toBe(401);
});
