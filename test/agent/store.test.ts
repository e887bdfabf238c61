import { afterEach, expect, test } from "bun:test";
import * as fs from "node:fs";
import { piecesOfFile } from "../../src/store/blocks.ts";
import { SavedTree } from "../../src/store/saved-tree.ts";
import { tarOf } from "../../src/store/tar.ts";
import { verify } from "../../src/store/verify.ts";
import { bytesIn, cleanUp, diffOf, fingerprint, settle, sh, Workspace, withoutTimes } from "./workspace.ts";

afterEach(cleanUp);

const MiB = 2 ** 20;

const EVERYTHING = `
  mkdir -p empty a/b a-b a.b; echo text > a/b/f; : > zero; head -c 3000000 /dev/urandom > big; cp big twin
  printf x > $'bad\\xff\\xfe'; printf y > $'new\\nline'; echo z > 日本🙂; ln -s $'\\xff' odd-target
  ln a/b/f hard; ln -s loop loop; ln -s /etc/passwd outside; ln -s ../.. a/up; ln -s a/b dirlink
  echo s > suid; chown 1234:5678 suid; chmod 4751 suid; chmod 0 zero; chmod 1777 empty; chmod 500 a/b
  touch -d '1960-01-01 00:00:00.123456789' twin; touch -hd @1000.5 loop
  d=$(printf 'n%.0s' {1..200}); mkdir -p $d/$d; ln -s $d/$d $d/$d/long`;

test("every kind of file comes back whole, with its attributes", async () => {
  const workspace = new Workspace();
  workspace.sh(
    `${EVERYTHING}; python -c "import os; os.setxattr('big', 'user.a', b'\\0\\xff'); os.setxattr('a', 'user.b', b'')"`,
  );
  await workspace.expectToComeBackWhole();
  expect(workspace.sh(`python -c "import os; print(os.getxattr('big', 'user.a'), os.listxattr('a'))"`)).toBe(
    "b'\\x00\\xff' ['user.b']\n",
  );
  expect(workspace.store.storedBytes).toBeLessThan(3_100_000);
});

test("a saved tree can be read, listed and archived in place", async () => {
  const workspace = new Workspace();
  workspace.sh(`${EVERYTHING}; mkdir many; cd many; seq 3000 | xargs touch`);
  await workspace.save();
  const { root } = workspace;
  const tree = new SavedTree(workspace.store, workspace.head);
  const read = (path, ...range) => bytesIn(tree.store, piecesOfFile(tree.resolve(`${root}/${path}`, true), ...range));
  expect(workspace.head.manifest.length).toBeGreaterThan(1);
  expect(read("dirlink/../b/./f").toString()).toBe("text\n");
  expect(read("hard").toString()).toBe("text\n");
  expect(read("big", 1_000_000, 2_500_000)).toEqual(fs.readFileSync(`${root}/big`).subarray(1_000_000, 2_500_000));
  for (let i = 1; i <= 3000; i += 7) expect(tree.resolve(`${root}/many/${i}`, true).type).toBe("file");
  expect(["loop", "outside", "zero/x", "nope", "a/up"].map((path) => tree.resolve(`${root}/${path}`, true))).toEqual([
    "ELOOP",
    "outside",
    "ENOTDIR",
    "ENOENT",
    "outside",
  ]);
  expect(Array.from(tree.children(root), ({ path }) => path.slice(root.length + 1))).toEqual(
    fs.readdirSync(root, "latin1").sort(),
  );

  const copy = fs.mkdtempSync("/tmp/copy-");
  fs.writeFileSync(`${copy}.tar`, bytesIn(tree.store, tarOf(tree, tree.resolve(root, true))));
  sh(`tar xpf ${copy}.tar 2>&1`, copy);
  const inSeconds = (text) => text.replace(/ (-?\d+)\.\d{10}/g, " $1");
  expect(inSeconds(fingerprint(copy))).toBe(inSeconds(fingerprint(root)));
});

test("an unchanged tree reads no file and writes nothing, before and after a wake", async () => {
  const workspace = new Workspace();
  workspace.sh(EVERYTHING);
  await settle();
  await workspace.save();
  for (const step of [() => {}, () => workspace.wake()]) {
    await step();
    const { writes } = workspace.db;
    expect(await workspace.save()).toMatchObject({ changed: false, filesRead: 0, uploadedBytes: 0 });
    expect(workspace.db.writes).toBe(writes);
  }
});

test("a save sends only what changed", async () => {
  const workspace = new Workspace();
  workspace.sh("head -c 8000000 /dev/urandom > big; mkdir m; for i in {1..3000}; do echo $i > m/$i; done");
  await workspace.expectToComeBackWhole();
  expect(workspace.head.data.length).toBeLessThan(11);
  for (const [change, most] of [
    ["echo edit >> m/2500", 80_000],
    ["printf x | dd of=big bs=1 seek=5000000 conv=notrunc 2>&1", 1.1 * MiB],
    ["printf x >> big", 1.1 * MiB],
    ["mv big moved; cp m/1 copy", 160_000],
  ]) {
    workspace.sh(change);
    const { uploadedBytes, changed } = await workspace.save();
    expect(changed, change).toBe(true);
    expect(uploadedBytes, change).toBeLessThan(most);
  }
  await workspace.expectToComeBackWhole();
}, 30_000);

test("a rewrite with the same size and mtime is seen, however soon it comes", async () => {
  const workspace = new Workspace();
  const path = `${workspace.root}/f`;
  for (let i = 0; i < 60; i++) {
    fs.writeFileSync(path, String(i).padStart(3));
    fs.utimesSync(path, 1000, 1000);
    expect((await workspace.save()).changed).toBe(true);
    if (i % 20 === 0) await settle();
  }
  await workspace.expectToComeBackWhole();
}, 30_000);

test("a change of a directory's entries is seen, however soon it comes", async () => {
  const workspace = new Workspace();
  workspace.sh("mkdir -p a/deep b/deep; touch a/deep/one b/deep/two");
  const changes = ["touch a/deep/new", "mv a/deep/new a/deep/renamed", "mv a c; mv b a; mv c b", "rm b/deep/renamed"];
  for (const pause of [settle, () => {}]) {
    for (const change of changes) {
      await pause();
      await workspace.save();
      workspace.sh(change);
      await workspace.save();
      const saved = [...new SavedTree(workspace.store, workspace.head).under(workspace.root)];
      expect(saved.map(({ path }) => `.${path.slice(workspace.root.length)}\n`).join(""), change).toBe(
        workspace.sh("find . -mindepth 1 | LC_ALL=C sort"),
      );
    }
  }
});

test("files that grow, shrink or vanish during a save are saved as they are at its end", async () => {
  const workspace = new Workspace();
  workspace.sh("for f in a b c; do head -c 26000000 /dev/urandom > $f; done; mkdir d e; touch d/1 e/1; ln c z");
  let disturbed = false;
  await workspace.save({
    async *tamper(frames) {
      for await (const frame of frames) {
        if (!disturbed)
          workspace.sh("truncate -s 2000000 a; truncate -s 100 b; rm c; echo end > z; rm -r d e; touch d");
        disturbed = true;
        yield frame;
      }
    },
  });
  expect(fingerprint((await workspace.copyOfHead()).root)).toBe(fingerprint(workspace.root));
  expect((await verify(workspace.store)).problems).toEqual([]);
});

test("a path that is too long is left out and named, and a restore leaves it alone", async () => {
  const workspace = new Workspace();
  workspace.sh("echo 1 > f");
  const first = await workspace.checkpoint();
  workspace.sh("echo 2 > f; d=$(printf 'n%.0s' {1..250}); for i in {1..20}; do mkdir $d; cd $d; done; touch deep");
  for (const changed of [true, false]) {
    const leftOut = { count: 1, paths: [expect.stringMatching(/^\/tmp\/workspace-.*…n+\/n{250}$/)] };
    expect(await workspace.save()).toMatchObject({ changed, leftOut });
  }
  expect(workspace.saved("f").toString()).toBe("2\n");
  await workspace.restore(first);
  expect(workspace.sh("cat f; find -name deep | wc -l")).toBe("1\n1\n");
  workspace.sh("rm -r nnn*");
  expect((await workspace.save()).leftOut.count).toBe(0);
  await workspace.expectToComeBackWhole();
});

test("sparse files stay sparse, and sockets and FIFOs are skipped", async () => {
  const workspace = new Workspace();
  workspace.sh(`truncate -s 40G hole; echo mid | dd of=hole bs=1M seek=20000 conv=notrunc 2>&1; truncate -s 5M end; mkfifo fifo
    python -c "import socket; socket.socket(socket.AF_UNIX).bind('sock')"`);
  await workspace.save();
  await workspace.wake();
  expect(workspace.sh("ls; stat -c %s hole end; dd if=hole bs=1M skip=20000 count=1 2>/dev/null | head -c 3")).toBe(
    "end\nhole\n42949672960\n5242880\nmid",
  );
  expect(fs.statSync(`${workspace.root}/hole`).blocks * 512).toBeLessThan(3 * MiB);
  expect((await verify(workspace.store)).ok).toBe(true);
});

test("a file of more extents than one line holds comes back", async () => {
  const workspace = new Workspace();
  const fd = fs.openSync(`${workspace.root}/f`, "w");
  for (let i = 0; i < 600; i++) fs.writeSync(fd, String(i), i * 2 * (MiB - 4096));
  fs.closeSync(fd);
  await workspace.save();
  await workspace.wake();
  const { extents } = workspace.tree().resolve(`${workspace.root}/f`, true);
  expect(extents).toHaveLength(1199);
  // Reading the holes too would take seconds, and the size shows that they are there.
  const restored = Bun.file(`${workspace.root}/f`);
  expect(restored.size).toBe(599 * 2 * (MiB - 4096) + 3);
  for (let i = 0; i < 600; i++) {
    const at = i * 2 * (MiB - 4096);
    expect(await restored.slice(at, at + 3).text()).toBe(String(i).padEnd(3, "\0"));
  }
}, 60_000);

test("a git repository passes fsck", async () => {
  const workspace = new Workspace();
  workspace.sh(
    "git init -q; cp -r /usr/include/linux/netfilter .; git add .; git -c user.name=t -c user.email=t@example.com commit -qm m",
  );
  await workspace.expectToComeBackWhole();
  expect(workspace.sh("git fsck --strict 2>&1; git status --short")).toBe("");
}, 30_000);

test("what is excluded is neither saved nor removed by a restore", async () => {
  const workspace = new Workspace();
  workspace.exclude = ["node_modules/", "*.log", "!keep.log", "/top"];
  workspace.sh("mkdir -p a/node_modules; touch a/node_modules/x a/b.log keep.log top a/top");
  await workspace.save();
  workspace.sh("mkdir later; touch later/c.log later/d");
  await workspace.save();
  await workspace.restore(1);
  const files = () => workspace.sh("find * -type f | sort | xargs");
  expect(files()).toBe("a/b.log a/node_modules/x a/top keep.log later/c.log top\n");
  await workspace.wake();
  expect(files()).toBe("a/top keep.log\n");
});

test("a restore in place rewrites only what differs, and a diff names it", async () => {
  const workspace = new Workspace();
  workspace.sh(
    "head -c 5000000 /dev/urandom > big; echo 1 > edit; echo 1 > gone; echo 1 > mode; echo 1 > touched; echo 1 > swap",
  );
  await settle();
  await workspace.save();
  const before = fingerprint(workspace.root);
  const untouched = workspace.sh("stat -c '%i %z' big");
  workspace.sh("echo 2 > edit; rm gone swap; mkdir swap; touch new swap/in touched; chmod +x mode");
  await workspace.save();
  const tree = (number) => new SavedTree(workspace.store, workspace.store.versions.get(number));
  const at = (...names) => names.map((name) => `${workspace.root}/${name}`);
  expect(diffOf(tree(1), tree(2))).toEqual({
    added: at("new", "swap/in"),
    changed: at("edit", "mode", "swap"),
    removed: at("gone"),
    truncated: false,
    counts: { added: 2, changed: 3, removed: 1, ignored: 0 },
  });
  const sent = [];
  const { find } = workspace.store.chunks;
  workspace.store.chunks.find = (hash) => sent.push(workspace.calls.at(-1)) && find.call(workspace.store.chunks, hash);
  workspace.calls.length = 0;
  await workspace.restore(1);
  expect(workspace.calls).toEqual(["/sync/undo", "/sync/rewrite"]);
  expect(sent.filter((path) => path === "/sync/rewrite")).toHaveLength(1);
  expect(withoutTimes(fingerprint(workspace.root))).toBe(withoutTimes(before));
  expect(workspace.sh("stat -c '%i %z' big")).toBe(untouched);
  await workspace.save();
  expect(diffOf(tree(1), workspace.tree())).toMatchObject({ added: [], changed: [], removed: [], truncated: false });
  await workspace.expectToComeBackWhole();
});

test("mostly dead packs are rewritten and collected", async () => {
  const workspace = new Workspace();
  workspace.sh("for i in {100..499}; do head -c 20000 /dev/urandom > $i; done");
  await workspace.save();
  workspace.sh("rm *[1-9]");
  await workspace.save();
  workspace.sh("touch new");
  await workspace.save();
  workspace.store.collect();
  expect(workspace.store.storedBytes).toBeGreaterThan(8_000_000);
  workspace.store.collect(Date.now() + 25 * 3_600_000);
  expect(workspace.store.storedBytes).toBeLessThan(900_000);
  await workspace.expectToComeBackWhole();
});

test("a save past the quota harms no earlier version", async () => {
  const workspace = new Workspace();
  workspace.quota = 3 * MiB;
  workspace.sh("head -c 1000000 /dev/urandom > small");
  await workspace.save();
  workspace.sh("head -c 9000000 /dev/urandom > large");
  await expect(workspace.save()).rejects.toMatchObject({ code: "QUOTA_EXCEEDED" });
  workspace.sh("rm large; head -c 1500000 /dev/urandom > medium");
  await workspace.expectToComeBackWhole();
});

test("deleting files gets a store out of a quota that it has already passed", async () => {
  const workspace = new Workspace();
  workspace.sh("for i in $(seq 30); do head -c 100000 /dev/urandom >$i; done");
  await workspace.save();
  workspace.quota = MiB;
  workspace.sh("echo more >31");
  await expect(workspace.save()).rejects.toMatchObject({ code: "QUOTA_EXCEEDED" });
  workspace.sh("rm 1? 2? 3?");
  await workspace.expectToComeBackWhole();
});

test("an agent that restarted cannot save over the head", async () => {
  const workspace = new Workspace();
  workspace.sh("echo precious > f");
  await workspace.save();
  workspace.restartAgent();
  await expect(workspace.save()).rejects.toThrow("not-restored");
});
