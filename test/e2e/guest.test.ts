// Real programs on Cloudflare's guest, which every end-to-end test has.
import { afterAll, beforeAll, expect } from "vitest";
import { Box, call, docker, test, visit } from "./client.ts";

const network = { allow: ["npm", "*.good.test"] };
const apps = new Box();
beforeAll(() => call("POST", "/sandboxes", { id: apps.id, image: "apps", network }));
afterAll(() => apps.destroy());

test("the conditions are there before the agent mends them", async ({ create }) => {
  const box = await create();
  const [container] = await box.containers();
  const { Config, HostConfig } = JSON.parse(await docker("inspect", container))[0];
  expect([Config.Hostname.length, HostConfig.IpcMode]).toEqual([64, "none"]);
  expect(await box.sh("readlink /proc/1/fd/1; env | grep -c CERT; test -c /dev/fuse")).toMatch(/^socket:.*\n0\n$/);
});

test("http.server, multiprocessing and sudo work, after a wake from a snapshot too", async ({ create }) => {
  const box = await create({ keepSystem: true });
  for (const round of [1, 2]) {
    await box.write("page", `round ${round}`);
    expect((await visit(`${await box.serve("python3 -m http.server", 8000)}page`)).text).toBe(`round ${round}`);
    const pool = "python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'";
    expect(await box.exec(`${pool}; sudo -n whoami; hostname -f`, { user: "user" })).toMatchObject({
      stdout: "[1, 2]\nroot\nsandbox\n",
      stderr: "",
    });
    await box.post("/sleep");
  }
});

test("nginx runs as the image's CMD, with its log on /dev/stdout", async () => {
  // More than a pipe holds, so the log must be being read.
  const served = await apps.sh("curl -s --retry 9 --retry-connrefused 'localhost/?[1-1500]' | grep -c '<title>'");
  expect([served, await apps.eventTypes()]).toEqual(["1500\n", expect.not.arrayContaining(["lost"])]);
});

test("a name under a policy has an IPv6 address too, which reaches the proxy", async () => {
  expect(await apps.sh("curl -6 -fsS -w ' %{remote_ip}' https://a.good.test")).toBe("ok fd00::119:1");
});

test("Java and Chromium trust the proxy, with no variables", async () => {
  const source = `class Get { public static void main(String[] args) throws Exception {
    new java.net.URL("https://a.good.test").openStream().transferTo(System.out); } }`;
  await apps.write("/tmp/Get.java", source);
  expect(await apps.sh("env -i java /tmp/Get.java")).toBe("ok");
  const chromium = "env -i HOME=/tmp chromium --headless --no-sandbox --disable-gpu --dump-dom https://a.good.test";
  expect(await apps.sh(chromium)).toContain(">ok</pre>");
});

test("so do npm, Node and Python, through sudo and a login", async ({ create }) => {
  const box = await create({ network });
  const fetches = `node -e 'fetch("https://a.good.test").then((r) => r.text()).then(console.log)'
    python -c 'import urllib.request as u; print(u.urlopen("https://a.good.test").read().decode())'
    npm --registry https://ping.good.test view --fetch-retries 0 nothing 2>&1 | grep -c CERT`;
  await box.write("/tmp/fetches", fetches);
  for (const way of ["sudo bash", "sudo -i bash", "sudo su - user -c bash <", "sudo su - -c bash <"]) {
    expect((await box.exec(`${way} /tmp/fetches`, { user: "user" })).stdout, way).toBe("ok\nok\n0\n");
  }
  expect(
    (await box.get("/egress")).entries.filter(({ host }) => host === "ping.good.test").length,
  ).toBeGreaterThanOrEqual(4);
});
