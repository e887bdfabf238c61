import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, inject } from "vitest";
import { Box, call, docker, site, test, unique, until } from "./client.ts";
import { SECRET } from "./sites.ts";

const heard = async (word) => (await (await fetch(site)).json()).filter((each) => JSON.stringify(each).includes(word));
const publish = (path, body) => fetch(`${site}/${path}`, { method: "PUT", body });
const status = (box, args) =>
  box.exec(`curl -so /dev/null -m 20 -w '%{http_code}' ${args}`).then(({ stdout }) => stdout);

const network = {
  allow: [
    "npm",
    "pypi",
    "apt",
    "*.good.test",
    "api.test",
    "git.test",
    "down.test",
    { host: "narrow.test", methods: ["get"], paths: ["/v1"] },
  ],
  deny: ["bad.good.test", { host: "a.good.test", paths: ["/admin"] }],
  secrets: { KEY: { value: SECRET, hosts: ["api.test", "git.test"] } },
};
const box = new Box();
beforeAll(() => call("POST", "/sandboxes", { id: box.id, network }));
afterAll(() => box.destroy());

/** Publishes the files of a directory in the sandbox as a host. */
async function publishDirectory(host, dir) {
  for (const name of (await box.sh(`cd ${dir}; find . -type f -printf '%P\\n'`)).trim().split("\n")) {
    const bytes = await (await box.send("GET", `/files?path=${dir}/${name}`)).arrayBuffer();
    await publish(`${host}/${name.replace(/index.html$/, "")}`, bytes);
  }
}

const CLIENTS = `curl -fsS https://a.good.test; wget -qO- https://a.good.test
  for js in node bun; do $js -e 'fetch("https://a.good.test").then((r) => r.text()).then((t) => process.stdout.write(t))'; done
  python -c 'import urllib.request as u; print(u.urlopen("https://a.good.test").read().decode(), end="")'`;

test("HTTPS works from the first command, after a reset of the object and after a wake", async () => {
  for (const next of [box.reset, () => box.post("/sleep"), () => {}]) {
    expect(await box.sh(CLIENTS)).toBe("ok".repeat(5));
    await next();
  }
});

test("npm, pip, apt and git work through the presets and a secret", async () => {
  await box.sh(`set -e; mkdir -p /tmp/s/{npm,pypi/simple/tiny,apt,git,src}; cd /tmp/s/src
    echo '{"name":"tiny","version":"1.0.0"}' >package.json; echo 'module.exports = "from npm"' >index.js
    npm pack -s --pack-destination ../npm
    echo '{"name":"tiny","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"tiny","version":"1.0.0","dist":{"tarball":"https://registry.npmjs.org/tiny-1.0.0.tgz"}}}}' >../npm/tiny
    mkdir tiny-1.dist-info; echo 'print("from pip")' >tiny.py; touch tiny-1.dist-info/RECORD
    printf 'Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n' >tiny-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' >tiny-1.dist-info/WHEEL
    zip -qr ../pypi/tiny-1-py3-none-any.whl tiny.py tiny-1.dist-info
    echo '<a href="/tiny-1-py3-none-any.whl">w</a>' >../pypi/simple/tiny/index.html
    printf 'Package: tiny\\nVersion: 7\\nArchitecture: all\\n' >../apt/Packages
    git init -q -b main; git add index.js; git -c user.name=a -c user.email=a@b commit -qm 'from git'
    git clone -q --bare --template= . ../git/repo; git -C ../git/repo update-server-info`);
  for (const [host, dir] of Object.entries({
    "registry.npmjs.org": "npm",
    "pypi.org": "pypi",
    "deb.debian.org": "apt",
    "git.test": "git",
  }))
    await publishDirectory(host, `/tmp/s/${dir}`);
  const output = await box.sh(`set -e; mkdir /tmp/use; cd /tmp/use
    npm install -s --no-audit --registry https://registry.npmjs.org tiny; node -p 'require("tiny")'
    pip install -q --disable-pip-version-check -i https://pypi.org/simple tiny; python -c 'import tiny'
    rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] https://deb.debian.org/ /' >/etc/apt/sources.list
    apt-get -qq update; apt-cache show tiny | grep Version
    git clone -q https://bot:$KEY@git.test/repo; git -C repo log --format=%s`);
  expect(output).toBe("from npm\nfrom pip\nVersion: 7\nfrom git\n");
  expect((await box.exec("npm view tiny --registry https://other.test")).stderr).toContain(
    "Sandloft blocked other.test",
  );
});

test("there is no way round a policy, and a refusal names the host", async () => {
  const mark = unique("guard");
  const port = new URL(site).port;
  expect(await box.sh("curl -s https://evil.test")).toBe('Sandloft blocked evil.test: the host is not in "allow".\n');
  for (const args of [
    "http://evil.test",
    "https://good.test",
    "https://evilgood.test",
    "https://BAD.good.test.",
    "https://a.good.test -H 'Host: evil.test'",
    "https://a.good.test -H 'Host: a.good.test:8443'",
    "-L 'https://a.good.test/redirect?https://evil.test' -A",
    "-X POST https://narrow.test/v1",
    "https://narrow.test/v1 -H 'X-HTTP-Method-Override: DELETE'",
    "https://narrow.test/v10",
    "--path-as-is https://narrow.test/v1/../x",
    "--path-as-is https://narrow.test/v1/%2e%2e%2fx",
    "--path-as-is https://a.good.test//%41dmin/x",
    "http://203.0.113.1",
  ]) {
    const agent = args.endsWith("-A") ? "redirected" : `-A ${mark}`;
    expect(await status(box, `${args} ${agent}`), args).toBe("403");
  }
  for (const url of [`http://203.0.113.1:${port}`, `http://a.good.test:${port}`, `http://host.docker.internal:${port}`])
    expect(await status(box, `${url} -A ${mark}`), url).toBe("000");
  expect(await heard(mark)).toEqual([]);
  expect((await heard("redirected")).map(({ site }) => site)).toEqual(["a.good.test"]);
  expect(await status(box, "https://NARROW.test./v1/a%2fb")).toBe("200");
  expect(await status(box, "https://down.test")).toBe("502");
});

test("a secret goes only to its hosts over HTTPS, and nothing in or about the sandbox has it", async ({ named }) => {
  const bearer = '-H "Authorization: Bearer $KEY"';
  expect(await box.sh(`curl -s https://api.test ${bearer}; curl -s http://api.test ${bearer}`)).toBe("okwrong key");
  const placeholder = await box.sh("printf %s $KEY");
  const elsewhere = unique();
  await box.sh(`curl -s https://a.good.test/${elsewhere} ${bearer}`);
  expect(await heard(elsewhere)).toMatchObject([{ headers: { authorization: `Bearer ${placeholder}` } }]);
  const echoed = await box.sh(
    `curl -si --compressed https://api.test/echo ${bearer}; curl -si --compressed https://api.test/echo -u bot:$KEY`,
  );
  expect(echoed).toContain(`"authorization":"Bearer ${placeholder}"`);

  const refused = await box.send("PATCH", "", {
    network: { secrets: { KEY: { value: `${SECRET}\n`, hosts: ["api.test"] } } },
  });
  const seen = [
    echoed,
    await refused.text(),
    await box.sh("cat /proc/[0-9]*/environ; true"),
    await docker("inspect", ...(await box.containers())),
    readFileSync(inject("log"), "utf8"),
    JSON.stringify([
      await box.get(),
      await box.events(),
      await box.get("/egress"),
      await box.tap("query", "SELECT * FROM sandloft_meta"),
    ]),
  ];
  for (const text of seen) for (const form of [SECRET, btoa(`bot:${SECRET}`)]) expect(text).not.toContain(form);

  // What info gives can be sent back, and a fork has the same rules.
  await box.patch({ network: (await box.get()).network });
  const fork = named();
  await box.post("/fork", { id: fork.id });
  expect([await status(fork, `https://api.test ${bearer}`), await status(fork, "https://evil.test")]).toEqual([
    "200",
    "403",
  ]);
});

test("events, uploads, compressed replies and WebSockets pass as they come", async () => {
  for (const host of ["a.good.test", "api.test"]) {
    const { stdout } = await box.exec(`curl -sNm 2 https://${host}/events -H "Authorization: Bearer $KEY"`);
    expect(stdout).toBe("data: first\n\n");
  }
  const upload = unique();
  await box.sh(`head -c 30M /dev/zero | curl -fsST - https://a.good.test/${upload}`);
  expect(await heard(upload)).toMatchObject([{ size: 30 * 2 ** 20 }]);
  expect(
    await box.sh("curl -s -H 'accept-encoding: gzip' https://a.good.test/echo | gunzip | jq -r '.[\"x-site\"]'"),
  ).toBe("a.good.test\n");
  const socket = `node -e 'new WebSocket("wss://a.good.test").onmessage = ({ data }) => { console.log(data); process.exit() }'`;
  expect(await box.sh(socket)).toBe("over a socket\n");
});

test("the log has each request without its query, and is bounded", async () => {
  await box.sh("curl -s 'https://a.good.test/chunked?token=1' https://evil.test/x");
  await expect
    .poll(async () => (await box.get("/egress")).entries.slice(-2))
    .toEqual([
      {
        at: expect.any(String),
        method: "GET",
        host: "a.good.test",
        path: "/chunked",
        verdict: "allowed",
        status: 200,
        bytes: 8,
      },
      {
        at: expect.any(String),
        method: "GET",
        host: "evil.test",
        path: "/x",
        verdict: "blocked",
        status: 403,
        bytes: 0,
      },
    ]);
  await box.sh("curl -s 'http://evil.test/[1-1010]' >/dev/null");
  const { entries } = await box.get("/egress");
  expect([entries.length, entries[0].path, entries.at(-1).path]).toEqual([1000, "/11", "/1010"]);
});

test("rules change on a live sandbox, for connections that are already open too", async ({ create }) => {
  const live = await create();
  await live.sh("echo kept >file");
  await live.patch({ network: { allow: ["a.test"] } });
  const containers = await live.containers();
  expect(await live.sh("cat file; true", { session: "s" })).toBe("kept\n");
  const request = "c.request('GET', '/'); r = c.getresponse(); r.read(); r.status";
  const ask = async (code) => (await live.post("/code", { code })).results[0]?.text;
  expect(await ask(`import http.client; c = http.client.HTTPSConnection('a.test'); ${request}`)).toBe("200");

  await live.patch({ network: { deny: ["a.test"], secrets: { LATE: { value: SECRET, hosts: ["api.test"] } } } });
  expect(await ask(request)).toBe("403");
  expect(await live.sh('curl -s https://api.test -H "Authorization: Bearer $LATE"', { session: "s" })).toBe("ok");
  expect(await status(live, "http://203.0.113.1")).toBe("403");
  await live.patch({ network: "none" });
  expect([await status(live, "https://b.test"), await live.containers()]).toEqual(["403", containers]);

  await live.patch({ network: "open" });
  expect(await live.sh("cat file; echo $LATE$DENO_CERT")).toBe("kept\n\n");
  await until(
    async () => (await live.events()).filter(({ message }) => message.includes('"network" changed')).length === 2,
  );
});

test("a rule that cannot be enforced is refused, and creates nothing", async ({ named }) => {
  for (const [network, message] of [
    ["closed", /"open", "none"/],
    [{ allow: ["db.test:5432"] }, /allow.0.*ports 80 and 443/],
    [{ deny: ["10.0.0.0/8"] }, /deny.0.*range/],
    [{ allow: ["https://a.test"] }, /scheme/],
    [{ allow: ["a.*.test"] }, /must be a host/],
    [{ allow: ["npmjs"] }, /presets npm, pypi/],
    [{ allow: [{ host: "a.test", paths: ["v1"] }] }, /paths.0/],
    [{ allowed: [] }, /allowed/],
    [{ secrets: { A: { hosts: ["a.test"] } } }, /A.value: is required/],
    [{ secrets: { A: { value: SECRET, hosts: ["*"] } } }, /must name the hosts/],
  ]) {
    const nobody = named();
    await expect(call("POST", "/sandboxes", { id: nobody.id, network })).rejects.toMatchObject({
      status: 400,
      message: expect.stringMatching(message),
    });
    await nobody.expectNothingLeft();
  }
});

test("a reply of a secret's host keeps a length, whatever its size, and an upload may expect 100 Continue", async () => {
  for (const size of [100, 2_000_000]) {
    const curl = `curl -fsS -H "authorization: Bearer $KEY" -o /tmp/body -w '%header{content-length} %{size_download} '`;
    const [stated, real, start] = (await box.sh(`${curl} https://api.test/sized?${size}; head -c 60 /tmp/body`)).split(
      " ",
    );
    expect([stated, start]).toEqual([real, expect.stringMatching(/^sandloft-placeholder-/)]);
  }
  const upload =
    "head -c 3000000 /dev/zero | curl -fsSm20 -H 'expect: 100-continue' --data-binary @- https://a.good.test";
  expect(await box.sh(upload)).toBe("ok");
});

test("a rule for a bare address is kept, with a warning that Cloudflare cannot honour it", async ({ create }) => {
  const other = await create({ network: { allow: ["a.good.test", "192.0.2.1"] } });
  expect(await other.events()).toContainEqual(
    expect.objectContaining({ type: "address-rule", message: expect.stringMatching(/for 192.0.2.1.$/) }),
  );
});
