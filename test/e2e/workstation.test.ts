// A sandbox as someone's own machine: SSH, sync, and the commands that manage it.
import * as fs from "node:fs";
import { afterAll, expect, onTestFinished } from "vitest";
import { bash, begin, cli, home, output, write } from "./cli-runner.ts";
import { test, unique } from "./client.ts";
import { newTenant } from "./tenant.ts";

afterAll(() => fs.rmSync(home, { recursive: true }));

const read = (path) => fs.readFileSync(`${home}/${path}`, "utf8");
const GIT = "export GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=test";
async function script(text) {
  const result = await bash(`set -e; ${GIT}; ${text}`);
  expect(result.code, result.stderr).toBe(0);
  return result.stdout;
}

test("ssh, scp, rsync and git work with no set-up, wake the sandbox, and meet the same host key", async ({
  create,
}) => {
  const box = await create({ env: { GREETING: "it's me" } });
  expect(await cli("ssh", box.id, 'echo "$GREETING in $PWD"; exit 3')).toEqual({
    code: 3,
    stdout: "it's me in /workspace\n",
    stderr: "",
  });
  const hostKey = (id) => read(`.state/sandloft/ssh/hosts/${id}.sandloft`);
  const before = hostKey(box.id);
  await box.post("/sleep");

  write({ "ssh-config": await output("ssh", "--config") });
  const host = `${box.id}.sandloft`;
  // As an editor would run them, without the variables.
  const said = await script(`unset SANDLOFT_URL SANDLOFT_API_KEY XDG_STATE_HOME
    export GIT_SSH_COMMAND="ssh -F $PWD/ssh-config" RSYNC_RSH="ssh -F $PWD/ssh-config"
    mkdir data; head -c 20000000 /dev/urandom >data/big
    scp -F ssh-config data/big ${host}:big; rsync -a ${host}:big back; cmp back data/big
    ssh -n -F ssh-config ${host} git init -q --bare -b main repo.git
    git init -q -b main pushed; git -C pushed commit -q --allow-empty -m first; git -C pushed push -q ${host}:repo.git main
    echo 'tty; exit' | ssh -tt -F ssh-config ${host}`);
  expect(said).toContain("/dev/pts/");
  expect(await box.sh("git -C repo.git log --format=%s; stat -c %s big")).toBe("first\n20000000\n");
  expect(hostKey(box.id)).toBe(before);

  const fork = await box.post("/fork", {});
  onTestFinished(() => output("rm", fork.id));
  await output("ssh", fork.id, "true");
  expect(hostKey(fork.id)).not.toBe(before);
  expect(await cli("ssh", "absent", "true")).toMatchObject({
    code: 255,
    stderr: expect.stringContaining("no sandbox"),
  });
});

test("the operator's key reaches a tenant's sandbox over a socket too", async () => {
  const { id, client } = await newTenant();
  const box = await client.create({ env: { OWNER: id } });
  const { ended } = begin(["ssh", box.id, "echo $OWNER"], { env: { SANDLOFT_TENANT: id } });
  expect((await ended).stdout).toBe(`${id}\n`);
});

test("sync sends what differs, and names every change of the other side", async ({ create }) => {
  const box = await create();
  const odd = "@a b/-é\n'x'";
  write({ "app/.gitignore": "out\n", "app/out": "", "app/a": "1", "app/b": "1", "app/c": "1", [`app/${odd}`]: "odd" });
  await script("cd app; ln -s /etc/hosts link; chmod +x c");
  async function sync(...flags) {
    const { code, stdout, stderr } = await cli("sync", "app", `${box.id}:app`, "--json", ...flags);
    expect(stderr).toBe("");
    return { code, ...Object.fromEntries(Object.entries(JSON.parse(stdout)).filter(([, paths]) => paths.length > 0)) };
  }
  expect(await sync()).toEqual({ code: 0, sent: [".gitignore", odd, "a", "b", "c", "link"] });
  expect(await box.sh("cd app; readlink link; test -x c; ls out 2>/dev/null; cat @*/*")).toBe("/etc/hosts\nodd");
  expect(await sync()).toEqual({ code: 0 });

  write({ "app/a": "ours", "app/c": "2" });
  await script("rm -r app/@*");
  await box.sh("cd app; echo theirs | tee a b new out");
  expect(await sync()).toEqual({ code: 1, sent: ["c"], kept: ["b"], conflicts: ["a"] });
  expect(await sync("--delete")).toEqual({ code: 1, deleted: [odd], kept: ["b", "new"], conflicts: ["a"] });
  expect((await cli("sync", "app", `${box.id}:app`)).stderr).toMatch(/Changed on both sides.*\n {2}a\n/);
  expect(await sync("--pull")).toEqual({ code: 1, sent: ["b", "new"], conflicts: ["a"] });
  expect([read("app/a"), read("app/b"), read("app/out")]).toEqual(["ours", "theirs\n", ""]);
  expect(await sync("--force")).toEqual({ code: 0, sent: ["a"], overwritten: ["a"] });

  await script("cd app; rm b; mkdir b; echo inner >b/file");
  expect(await sync("--delete")).toEqual({ code: 0, sent: ["b/file"], deleted: ["b"] });
  await box.sh("cd app; rm -r b; echo file >b");
  expect(await sync("--pull", "--delete")).toEqual({ code: 0, sent: ["b"], deleted: ["b/file"] });
  expect(fs.readdirSync(`${home}/app`)).toEqual([".gitignore", "a", "b", "c", "link", "new", "out"]);
});

test("sync follows no link in the sandbox, and a pull keeps to what git shows and to private modes", async ({
  create,
}) => {
  const box = await create();
  write({ "own/d/f": "kept", "own/.gitignore": "*", "own/secret": "1" });
  await script("cd own; git init -q; git add -f d secret; chmod 600 secret");
  const sync = (...flags) => cli("sync", "own", `${box.id}:`, "--delete", ...flags);
  expect((await sync()).stdout).toBe("Sent 2, deleted 0.\n");
  await script("cd own; git mv d e; ln -s e d; git add -f d");
  expect([await sync(), await sync()]).toMatchObject([
    { code: 0, stdout: "Sent 2, deleted 1.\n" },
    { stdout: "Sent 0, deleted 0.\n" },
  ]);
  expect(await box.sh("cat e/f; readlink d")).toBe("kepte\n");

  await box.sh("echo 2 >secret; chmod 755 secret; touch unseen");
  expect((await sync("--pull")).stderr).toMatch(/git ignores them here.*\n {2}unseen\n/);
  expect(await script("cd own; stat -c %a secret; ls")).toBe("700\nd\ne\nsecret\n");
  await box.sh("rm -r *");
  expect((await sync("--pull")).stderr).toContain("The source is empty");

  await box.sh("git init -q; git config core.pager theirs; touch arrives");
  expect((await cli("cp", `${box.id}:.`, "own/")).stderr).toContain(".git exists, and is left as it is");
  expect([read("own/arrives"), read("own/secret"), read("own/.git/config").includes("theirs")]).toEqual([
    "",
    "2\n",
    false,
  ]);
});

test("a pull writes nothing through a link, and nothing into .git", async ({ create }) => {
  const box = await create();
  await script("mkdir pulled outside; ln -s ../outside pulled/way");
  await box.sh("mkdir way .GIT; touch way/file .GIT/config fine");
  expect((await cli("sync", "pulled", `${box.id}:`, "--pull", "--force", "--all")).code).toBe(1);
  expect(["outside", "pulled"].map((each) => fs.readdirSync(`${home}/${each}`))).toEqual([[], ["fine", "way"]]);
});

test.for([[[]], [["--pull"]]])("sync --watch %j follows changes", async ([flags], { create }) => {
  const [box, folder] = [await create(), unique("watched")];
  fs.mkdirSync(`${home}/${folder}`);
  const sides = [(command) => script(`cd ${folder}; ${command}`), (command) => box.sh(command)];
  const [source, target] = flags.length > 0 ? sides.reverse() : sides;
  const watcher = begin(["sync", folder, `${box.id}:`, "--watch", "--delete", ...flags]);
  onTestFinished(() => watcher.child.kill());
  for (const [change, expected] of [
    ["echo 1 >a", "1\n"],
    ["echo 2 >a; echo 3 >b", "2\n3\n"],
    ["rm a", "3\n"],
  ]) {
    await source(change);
    await expect.poll(() => target("cat * || true")).toBe(expected);
  }
  expect(watcher.stderr).toBe("");
});

test("cp takes what git tracks, and a linked worktree arrives as a repository", async ({ create }) => {
  const box = await create();
  await script(`git init -q -b main origin; cd origin; mkdir dist; echo dist >.gitignore; echo local >.git/info/exclude
    touch dist/{tracked,built} local; git add -f .gitignore dist/tracked; git commit -qm first
    git worktree add -q ../linked -b topic; cd ../linked; git commit -q --allow-empty -m second; touch staged; git add staged`);
  for (const folder of ["origin", "linked"]) await output("cp", folder, `${box.id}:`);
  expect(await box.sh("cd origin; git status --short; ls . dist")).toBe(".:\ndist\n\ndist:\ntracked\n");
  expect(await box.sh("cd linked; git status -sb; git log --format=%s; git fsck 2>&1")).toBe(
    "## topic\nA  staged\nsecond\nfirst\n",
  );
});

test("a name that is not UTF-8 is named, and a copy out gives the size of its files", async ({ create }) => {
  const box = await create();
  await script("mkdir latin; touch latin/$'caf\\xe9'");
  for (const command of ["cp", "sync"])
    expect((await cli(command, "latin", `${box.id}:`)).stderr).toContain("caf\uFFFD is not UTF-8");
  await box.sh("echo 12 >$'caf\\xe9'");
  expect(await cli("cp", `${box.id}:.`, "from-latin")).toMatchObject({
    stdout: expect.stringContaining("Copied 3 B"),
    stderr: expect.stringContaining("was not UTF-8"),
  });
});

test("a line of --env-file that cannot be read is named, and not shown", async () => {
  for (const line of ["TOKEN secret", 'TOKEN="secret', "=secret"]) {
    write({ "bad.env": `A="one\r\ntwo" # fine\r\n\r\nB=\r\n${line}\r\nC=3` });
    const { code, stderr } = await cli("create", "--env-file", "bad.env");
    expect([code, stderr.includes("secret")]).toEqual([1, false]);
    expect(stderr).toContain("bad.env: line 5 ");
  }
});

test("settings, volumes, templates, tokens and events are all within reach, and the shell completes them", async () => {
  const { key, client } = await newTenant();
  const run = async (line) => (await script(`export SANDLOFT_API_KEY=${key}; ${line}`)).trim();
  write({ "more.json": '\uFEFF{"saveEvery": "1m", "labels": {"lost": "to the flag"}}' });
  await run(`sandloft volume create shared
    sandloft create box --volume shared:/data --keep-alive --no-auto-wake --storage-quota 2GB --exclude '*.tmp' \\
      --expires-at 2h --on-expire sleep -l a=1 -l b=2 -e X=1 --budget 5 --settings more.json
    sandloft set box --no-keep-alive --budget none --expires-at none --unset-label a -l c=3 --offline`);
  const info = await client.sandbox("box").info();
  expect([info.labels, info.env]).toEqual([{ b: "2", c: "3" }, { X: "1" }]);
  expect(info).toMatchObject({
    ...{ volumes: [{ name: "shared", path: "/data" }], keepAlive: false, autoWake: false, storageQuota: 2e9 },
    ...{ exclude: ["*.tmp"], expiresAt: null, onExpire: "sleep", budgetUsd: null, saveEvery: "1m", network: "none" },
  });
  expect(await run("sandloft volume ls")).toMatch(/\nshared .* box$/);
  expect(await run("sandloft template create made box >/dev/null; sandloft template ls")).toMatch(/\nmade +ready/);
  expect(await run("sandloft ls -q --search C=3; sandloft ls -q --search other")).toBe("box");

  const withToken = (command) => `SANDLOFT_API_KEY=$token sandloft ${command} 2>&1 || true`;
  const said = await run(`token=$(sandloft token create box --scope read); ${withToken("exec -n box true")}
    ${withToken("info box")}; sandloft token revoke box; ${withToken("info box")}`);
  expect(said).toMatch(/^error: .*"exec".*\nid +box\n[\s\S]*\nerror: .*revoked/);

  const complete = (line) =>
    run(
      `eval "$(sandloft completion bash)"; COMP_LINE='sandloft ${line}'; COMP_POINT=\${#COMP_LINE}; _sandloft; echo "\${COMPREPLY[*]}"`,
    );
  const lines = ["vol", "volume ", "exec -u me b", "set box --keep-a", "ls --sort c", "cp "];
  expect(await Promise.all(lines.map(complete))).toEqual([
    "volume",
    "create ls rm help",
    "box",
    "--keep-alive",
    "costUsd",
    "",
  ]);

  await run("sandloft template rm made; sandloft set box --no-volume; sandloft volume rm shared; sandloft rm box");
  await expect.poll(() => run("sandloft events box || true")).toMatch(/created[\s\S]*destroyed/);
});

test("zsh and fish complete a word that is begun, and one that is not", async () => {
  write({
    "shells/sandloft": `#!/bin/sh\nexec "${process.execPath}" "$BIN" "$@"\n`,
    "ask.fish": 'sandloft completion fish | source; complete -C "sandloft $argv"',
    // Outside the line editor, zsh has no words and takes no matches.
    "ask.zsh": `eval "$(sandloft completion zsh)"; compadd() { print -l \${(P)2}; }
      words=(sandloft "\${(@s: :)1}"); CURRENT=$#words; $_comps[sandloft]`,
  });
  const ask = (shell, line) =>
    script(
      `chmod +x shells/sandloft; mkdir -p nothing; cd nothing; HOME=${home} PATH=${home}/shells:$PATH ${shell} ../ask.${shell} '${line}' | sort`,
    );
  for (const shell of ["zsh", "fish"])
    expect([await ask(shell, "vol"), await ask(shell, "completion ")]).toEqual(["volume\n", "bash\nfish\nzsh\n"]);
});
