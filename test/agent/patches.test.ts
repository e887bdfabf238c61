// Patches, partial restores and merges, held to what git and the shell make of the same files.
import { afterEach, expect, test } from "bun:test";
import * as fs from "node:fs";
import * as fc from "fast-check";
import { changesBetween } from "../../src/store/changes.ts";
import { coveredBy } from "../../src/store/coverage.ts";
import { diff } from "../../src/store/diff.ts";
import { linesIn, mergeLines } from "../../src/store/lines.ts";
import { editsToMerge } from "../../src/store/merge.ts";
import { editsToRestore } from "../../src/store/partial-restore.ts";
import { patchOf } from "../../src/store/patch.ts";
import { sift } from "../../src/store/sieve.ts";
import { cleanUp, diffOf, fingerprint, sh, Workspace, withoutTimes } from "./workspace.ts";

afterEach(cleanUp);

const GIT = "git -c user.name=t -c user.email=t@localhost";
/** What git keeps of a folder. */
const asGitSees = (root) =>
  sh(
    "find . -type f -printf '%p %M\\n' -o -type l -printf '%p -> %l\\n' | sed -E 's/ -..(.).{6}$/ \\1/' | LC_ALL=C sort; find . -type f -print0 | LC_ALL=C sort -z | xargs -0r cksum",
    root,
  );

async function patchBetween(workspace, from, to) {
  const changes = () => changesBetween(workspace.tree(from), workspace.tree(to));
  return Buffer.concat(
    await Array.fromAsync(patchOf(workspace.store, changes, { directory: workspace.root, binary: true })),
  );
}

/** Changes the workspace, and expects the patch to do the same to a copy. */
async function expectToApply(workspace, change) {
  const copy = fs.mkdtempSync("/tmp/copy-");
  workspace.sh(`cp -a . ${copy}`);
  const from = await workspace.checkpoint();
  change();
  const patch = await patchBetween(workspace, from, await workspace.checkpoint());
  fs.writeFileSync(`${copy}.patch`, patch);
  sh(`git apply --allow-empty --whitespace=nowarn ${copy}.patch`, copy);
  expect(asGitSees(copy)).toBe(asGitSees(workspace.root));
  sh(`rm -r ${copy} ${copy}.patch`);
  return new TextDecoder("utf-8", { fatal: true }).decode(patch);
}

test("a patch carries modes, renames, links, binary files and odd names, and git applies it", async () => {
  const workspace = new Workspace();
  workspace.sh(`seq 100 >text; seq 50 >moved; echo x >mode; printf 'a\\r\\nb' >crlf; printf 'caf\\xe9\\n' >latin; touch emptied gone
    head -c 3000000 /dev/urandom >big; echo 1 >to-link; ln -s text link; mkdir to-file; echo in >to-file/in; echo f >to-dir
    echo q >'a "b"\\c d'; echo t >$'tab\\there'; echo u >$'\\xff\\xfe'; echo é >é; seq 600000 >long; printf '\\xef\\xbb\\xbfbom\\n' >bom; echo s >'a b'`);
  const patch = await expectToApply(workspace, () =>
    workspace.sh(`sed -i '5s/.*/five/;9d;90s/$/!/' text; mkdir d; mv moved 'd/new name'; chmod +x mode 'd/new name'; printf '\\r\\nc' >>crlf
      printf '\\xe8\\n' >>latin; rm gone to-link; touch new-empty; printf x | dd of=big seek=9 conv=notrunc status=none; ln -s x to-link; ln -sfn crlf link
      rm -r to-file to-dir; echo now >to-file; mkdir to-dir; echo in2 >to-dir/in; for f in 'a "b"\\c d' $'tab\\there' $'\\xff\\xfe' é long bom 'a b'; do echo more >>"$f"; done
      truncate -s 5M holes`),
  );
  expect(patch).toContain("similarity index 100%\nrename from moved\nrename to d/new name\n");
  expect(patch).toContain("diff --git a/mode b/mode\nold mode 100644\nnew mode 100755\n");
  expect(patch).toContain("@@ -2,11 +2,10 @@\n 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8\n-9\n 10\n");
}, 60_000);

const text = fc
  .array(fc.constantFrom("a\n", "b\n", "c\r\n", "\n", "-- d\n", "\\ e\n", "f"), { maxLength: 30 })
  .map((all) => all.join(""));

test("any change of text gives a patch that applies", async () => {
  const workspace = new Workspace();
  const lay = (texts) => texts.forEach((each, i) => void fs.writeFileSync(`${workspace.root}/${i}`, each));
  for (const texts of await fc.sample(fc.array(text, { minLength: 60, maxLength: 60 }), { seed: 18, numRuns: 8 }))
    await expectToApply(workspace, () => lay(texts));
}, 60_000);

test("texts that differ in every line are compared in bounded time, and still apply", async () => {
  const workspace = new Workspace();
  workspace.sh("seq 90000 >a");
  await expectToApply(workspace, () => workspace.sh("seq 90000 | shuf --random-source=/bin/bash >a"));
}, 60_000);

test("lines merge as git merges them", async () => {
  const directory = fs.mkdtempSync("/tmp/lines-");
  const edit = (side) =>
    fc.constantFrom(
      ...Array(9).fill((line) => [line]),
      () => [],
      (line) => [line, `${side} after ${line}`],
      (line) => [`${side} ${line}`],
      (line) => [`both ${line}`],
    );
  const base = Array.from({ length: 9 }, (_, i) => `${i}\n`);
  const side = (name) =>
    fc
      .array(edit(name), { minLength: 9, maxLength: 9 })
      .map((edits) => base.flatMap((line, i) => edits[i](line)).join(""));
  let clean = 0;
  for (const [ours, theirs] of await fc.sample(fc.tuple(side("ours"), side("theirs")), { seed: 18, numRuns: 300 })) {
    const texts = { ours, base: base.join(""), theirs };
    for (const [name, content] of Object.entries(texts)) fs.writeFileSync(`${directory}/${name}`, content);
    const git = Bun.spawnSync(["git", "merge-file", "-p", "--diff3", ...Object.keys(texts)], { cwd: directory });
    const merged = mergeLines(...[texts.base, ours, theirs].map((each) => linesIn(Buffer.from(each))));
    expect(merged, JSON.stringify(texts)).toBe(git.exitCode === 0 ? git.stdout.toString() : undefined);
    clean += Number(git.exitCode === 0);
  }
  expect(clean).toBeGreaterThan(30);
}, 60_000);

test("a change that both sides made among repeated lines is made once", async () => {
  const some = (most) => fc.array(fc.constantFrom("a\n", "b\n", "\n"), { maxLength: most });
  await fc.assert(
    fc.property(some(9), some(4), some(9), fc.boolean(), (before, part, after, isAdded) => {
      const [short, long] = [
        [...before, ...after],
        [...before, ...part, ...after],
      ];
      const [was, is] = isAdded ? [short, long] : [long, short];
      const framed = (top, lines) => [top, "apart\n", ...lines, "end\n"];
      const wanted = framed("TOP\n", is);
      expect(mergeLines(framed("top\n", was), framed("top\n", is), wanted)).toBe(wanted.join(""));
    }),
    { seed: 18, numRuns: 3000 },
  );
});

test("git applies the patch between any two small trees", async () => {
  const name = fc.constantFrom("a", "b c", '"', "é", "\\", "-- a", "a\tb", "\n");
  const piece = fc.constantFrom(
    "a",
    "b",
    "\n",
    "\n",
    "\r\n",
    "\r",
    "--- a/",
    "@@ ",
    "\\ No newline",
    "\0",
    "\xff",
    " ",
  );
  const content = fc.array(piece, { maxLength: 12 }).map((all) => Buffer.from(all.join(""), "latin1"));
  const tree = fc.array(fc.tuple(name, content, fc.constantFrom(0o644, 0o755)), { maxLength: 5 });
  const workspace = new Workspace();
  for (const files of await fc.sample(tree, { seed: 22, numRuns: 60 })) {
    await expectToApply(workspace, () => {
      workspace.sh("find . -mindepth 1 -delete");
      for (const [each, bytes, mode] of files) fs.writeFileSync(`${workspace.root}/${each}`, bytes, { mode });
    });
  }
}, 60_000);

test("a diff leaves out what git would, and comes in pages", async () => {
  const workspace = new Workspace();
  workspace.sh(`git init -q; printf '\\xef\\xbb\\xbf*.log\\r\\nbuild/\\r\\n' >.gitignore; mkdir build sub; echo '!keep.log' >sub/.gitignore
    echo private >.git/info/exclude; echo 'l*b/' >>.gitignore; echo '!l*b/' >>sub/.gitignore; touch gone.log tracked.log build/tracked; git add -f .; ${GIT} commit -qm first`);
  const from = await workspace.checkpoint();
  workspace.sh(
    "git rm -q gone.log; mkdir -p sub/{build,l[i]b} é; for f in a.log tracked.log build/{tracked,out} sub/{l[i]b/new,l[i]b/c.log,keep.log,b.log,build/c,private} é/{1..5}; do echo x >>$f; done",
  );
  const wanted = workspace.sh("git -c core.quotePath=false status --porcelain -uall | cut -c4- | LC_ALL=C sort");
  const trees = [workspace.tree(await workspace.checkpoint()), workspace.tree(from)];
  const changes = await sift(workspace.store, trees, () => changesBetween(trees[1], trees[0]), { gitignore: true });
  const pages = [diff(changes(), { limit: 2 })];
  while (pages.at(-1).truncated) pages.push(diff(changes(), { limit: 2, cursor: pages.at(-1).cursor }));
  const files = pages
    .flatMap(({ added, changed, removed }) => [...added, ...changed, ...removed])
    .filter((path) => !fs.statSync(path, { throwIfNoEntry: false })?.isDirectory());
  expect(
    `${files
      .map((path) => path.slice(workspace.root.length + 1))
      .sort()
      .join("\n")}\n`,
  ).toBe(Buffer.from(wanted, "latin1").toString());
  expect([pages.length, pages[0].counts]).toEqual([
    6,
    { added: 9, changed: 2, removed: 1, ignored: expect.any(Number) },
  ]);
});

const restoring =
  (workspace, version, ...names) =>
  (now) =>
    editsToRestore(
      now,
      workspace.tree(version),
      new Set(names.map((name) => `${workspace.root}/${name}`)),
      workspace.selection,
    );

test("a restore of some paths leaves the rest, even what is written while it runs", async () => {
  const workspace = new Workspace();
  workspace.sh(
    "mkdir -p many deep/er; (cd many; seq 3000 | xargs touch); echo old | tee a b deep/er/c deep/d one >many/1500; ln one two; ln one three",
  );
  const first = await workspace.checkpoint();
  workspace.sh("echo new | tee a b one >many/1500; rm -r deep; mkdir added; touch added/{1..900} many/new");
  const writer = workspace.start(["bash", "-c", "exec 3<>b; echo open; read"]);
  await writer.hear();
  const { ended } = await workspace.edit(
    restoring(workspace, first, "a", "deep/er/c", "added", "many/1500", "one"),
    () => workspace.sh("echo late >>b; touch many/late"),
  );
  expect(workspace.sh("cat a b deep/er/c many/1500 one two three; ls . deep; ls many | wc -l; stat -c %h two")).toBe(
    "old\nnew\nlate\nold\nold\nold\nnew\nnew\n.:\na\nb\ndeep\nmany\none\nthree\ntwo\n\ndeep:\ner\n3002\n2\n",
  );
  expect(ended).toEqual([]);
  expect((await workspace.edit(restoring(workspace, first, "b"))).ended).toMatchObject([{ pid: writer.pid }]);
  await workspace.expectToComeBackWhole();
}, 60_000);

test("a restore of a path that is nowhere, or behind a file, is refused", async () => {
  const workspace = new Workspace();
  workspace.sh("mkdir d; touch d/f");
  const first = await workspace.checkpoint();
  workspace.sh("rm -r d; touch d");
  await expect(workspace.edit(restoring(workspace, first, "typo"))).rejects.toMatchObject({ code: "FILE_NOT_FOUND" });
  await expect(workspace.edit(restoring(workspace, first, "d/f"))).rejects.toMatchObject({ code: "NOT_DIRECTORY" });
  await workspace.edit(restoring(workspace, first, "d"));
  expect(workspace.sh("find d")).toBe("d\nd/f\n");
});

/** Runs both sides' scripts from one start, and merges the first into the second. */
async function merge(setUp, theirScript, ourScript, keepIgnored = false) {
  const workspace = new Workspace();
  workspace.sh(setUp);
  const base = await workspace.checkpoint();
  workspace.sh(theirScript);
  const theirs = await workspace.checkpoint();
  await workspace.restore(base);
  workspace.sh(ourScript);
  const before = withoutTimes(fingerprint(workspace.root));
  const sides = {
    base: workspace.tree(base),
    theirs: workspace.tree(theirs),
    covers: coveredBy(workspace.selection),
    keepIgnored,
  };
  const conflicts = await workspace
    .edit((ours, writer) => editsToMerge(workspace.store, writer, { ...sides, ours }))
    .then(
      () => [],
      (error) => {
        if (error.code !== "MERGE_CONFLICT") throw error;
        expect(withoutTimes(fingerprint(workspace.root))).toBe(before);
        return error.context.paths.map((path) => path.slice(workspace.root.length + 1));
      },
    );
  const merged = workspace.tree();
  await workspace.expectToComeBackWhole();
  expect(diffOf(merged, workspace.tree()).counts).toEqual({ added: 0, changed: 0, removed: 0, ignored: 0 });
  return { workspace, conflicts };
}

test("a merge takes each side's lines, modes, links and directories", async () => {
  const { workspace, conflicts } = await merge(
    "seq 9 | tee text mode >same; printf 'caf\\xe9\\r\\n2\\r\\n3\\r\\n' >latin; mkdir left gone; touch left/a gone/a; seq 250000 | head -c 1500000 | tr '\\n' ' ' | fold -w 99 >wide",
    "sed -i 1s/1/one/ text same wide; chmod +x mode; sed -i 3s/3/three/ latin; rm -r left; echo n >gone/new; echo l >x; ln x y; ln -s x z; mkdir both; touch both/t",
    "sed -i 9s/9/nine/ text mode; sed -i 1s/1/one/ same; echo end >>wide; sed -i 1s/c/C/ latin; touch left/b; rm -r gone; mkdir -m 700 both; touch both/o",
  );
  expect(conflicts).toEqual([]);
  expect(
    workspace.sh(
      "cat text mode same | tr -d '\\n'; cat latin; stat -c '%a %h' mode y; readlink z; find left gone both -type f | sort; head -c 4 wide; tail -c 4 wide",
    ),
  ).toBe(
    "one2345678nine12345678nineone23456789Caf\xe9\r\n2\r\nthree\r\n755 1\n644 2\nx\nboth/o\nboth/t\ngone/new\nleft/b\none end\n",
  );
});

test("a conflict names every path, and changes nothing", async () => {
  const { conflicts } = await merge(
    "seq 3 | tee line removed >fine; printf '\\0a\\n\\nb' >binary; mkdir d e; touch d/a e/a",
    "sed -i 2s/2/t/ line fine; echo 4 >>removed; printf '\\0A\\n\\nb' >binary; echo t >added; rm -r d; touch d e/new",
    "sed -i 2s/2/o/ line; rm removed; printf '\\0a\\n\\nB' >binary; echo o >added; touch d/b; rm -r e; ln -s /tmp e",
  );
  expect(conflicts).toEqual(["added", "binary", "d", "e", "line", "removed"]);
});

test("a fork's commit merges into a repository in which git has run too, and an ignored cache can be kept", async () => {
  const scripts = [
    `git init -q; echo cache >.gitignore; seq 3 | tee a b >c; git add .; ${GIT} commit -qm first`,
    `echo t | tee cache >>a; git rm -q c; ${GIT} commit -qam second`,
    "echo o | tee cache >>b; touch a; git add b; git status",
  ];
  expect((await merge(...scripts)).conflicts).toEqual(["cache"]);
  const { workspace } = await merge(...scripts, true);
  expect(workspace.sh("git fsck --no-dangling 2>&1; git log --format=%s; git status --porcelain; cat cache")).toBe(
    "second\nfirst\nM  b\no\n",
  );
});

test("git's own notes are no conflict, and commits on two branches are", async () => {
  const start = `git init -q; seq 3 | tee a >b; git add .; ${GIT} commit -qm first`;
  const stash = (file) => `echo x >>${file}; ${GIT} stash -q; git stash pop -q`;
  expect((await merge(start, stash("a"), stash("b"))).conflicts).toEqual([]);
  const commit = (file) => `echo x >>${file}; ${GIT} commit -qam ${file}`;
  expect((await merge(start, `git switch -qc other; ${commit("a")}`, commit("b"))).conflicts).toContain(
    ".git/logs/HEAD",
  );
});
