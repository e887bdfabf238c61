import assert from "node:assert/strict";
import * as sandloft from "../../../src/index.ts";
import { eventsOf, fails, like, scenario } from "../worker/scenario.ts";

const { FileNotFoundError, FileSystemError, collectFile, parseSSEStream } = sandloft;

scenario("files: text is exact, and what is not UTF-8 comes back as base64", async ({ box, dir }) => {
  const text = "\ufeffa\r\n日本🙂\n\n";
  like(await box.writeFile(`${dir}/-it's a\nname.txt`, text), { success: true, path: /name.txt$/ });
  like(await box.readFile(`${dir}/-it's a\nname.txt`), {
    content: text,
    encoding: "utf-8",
    isBinary: false,
    mimeType: "text/plain",
    size: 18,
  });
  await box.writeFile(`${dir}/latin.txt`, Uint8Array.of(0x63, 0xe9));
  like(await box.readFile(`${dir}/latin.txt`, { encoding: "utf8" }), {
    content: "Y+k=",
    encoding: "base64",
    isBinary: true,
  });
  await box.writeFile(`${dir}/a.png`, "aGk=", { encoding: "base64" });
  like(await box.readFile(`${dir}/a.png`), { content: "aGk=", mimeType: "image/png", isBinary: true });
  await fails(box.writeFile(`${dir}/a.png`, "aG k=", { encoding: "base64" }), sandloft.ValidationFailedError);
  for (const name of ["Makefile", "a.ts", "a.py", "a.json", "a.svg", "a.toml", "a.sh", ".env"]) {
    await box.writeFile(`${dir}/${name}`, "x");
    like(await box.readFile(`${dir}/${name}`), { content: "x" }, name);
  }
  await box.writeFile(`${dir}/empty.bin`, "");
  like(await box.readFile(`${dir}/empty.bin`), { content: "", isBinary: false });
});

scenario("files: any size passes, as a string, bytes or a stream", async ({ box, dir }) => {
  const text = "a🙂".repeat(8e6);
  like(await box.writeFile(`${dir}/big.txt`, text), { bytesWritten: 40e6 });
  await fails(box.readFile(`${dir}/big.txt`), sandloft.FileTooLargeError, {
    httpStatus: 413,
    message: /encoding: "none"/,
  });
  const { content, size } = await box.readFile(`${dir}/big.txt`, { encoding: "none" });
  like([size, await box.writeFile(`${dir}/copy.txt`, content)], [40e6, { bytesWritten: 40e6 }]);
  assert.ok((await collectFile(await box.readFileStream(`${dir}/copy.txt`))).content === text);
  await box.writeFile(`${dir}/bytes`, new Uint8Array(30e6).fill(255));
  like((await box.readFile(`${dir}/bytes`)).content.length, 40e6);
  await box.exec(["rm", "-r", dir]);
});

scenario("files: a stream that breaks off replaces nothing, and is no command's whole input", async ({ box, dir }) => {
  const breaking = () =>
    new ReadableStream({
      start: (stream) => stream.enqueue(new Uint8Array(100_000)),
      pull: (stream) => scheduler.wait(100).then(() => stream.error(new Error("The source broke."))),
    });
  await box.writeFile(`${dir}/kept`, "old");
  await assert.rejects(box.writeFile(`${dir}/kept`, breaking()));
  await assert.rejects(box.exec(`cat >/dev/null; sleep 0.3; rm ${dir}/kept`, { stdin: breaking(), sessionId: null }));
  like((await box.listFiles(dir, { includeHidden: true })).files, [{ name: "kept", size: 3 }]);
});

scenario("files: readFileStream gives 0.x's events", async ({ box, dir }) => {
  await box.writeFile(`${dir}/a`, new Uint8Array(70_000));
  like(await eventsOf(box.readFileStream(`${dir}/a`)), [
    { type: "metadata", size: 70_000, isBinary: true, encoding: "base64" },
    { type: "chunk" },
    { type: "chunk" },
    { type: "complete", bytesRead: 70_000 },
  ]);
  like(await eventsOf(box.readFileStream(`${dir}/missing`)), [{ type: "error", error: /not found/ }]);
});

scenario("files: directories, moves and listings", async ({ box, dir }) => {
  await fails(box.mkdir(`${dir}/a/b`), FileSystemError);
  like(await box.mkdir(`${dir}/.dot/sub`, { recursive: true }), { success: true, recursive: true });
  await fails(box.mkdir(dir), FileSystemError);
  const session = await box.createSession({ cwd: dir });
  await session.writeFile("one", "1");
  like(await session.renameFile("one", "two"), { path: "one", newPath: "two" });
  await session.moveFile("two", ".dot");
  like([await session.exists(".dot/two"), await box.exists("two", session.id)], [{ exists: true }, { exists: false }]);
  like(await box.listFiles(dir), { count: 0 });
  like((await box.listFiles(dir, { recursive: true })).files, [
    { name: "sub", type: "directory" },
    {
      absolutePath: `${dir}/.dot/two`,
      relativePath: ".dot/two",
      type: "file",
      size: 1,
      mode: "rw-r--r--",
      permissions: { writable: true, executable: false },
    },
  ]);
  await fails(session.deleteFile(".dot"), FileSystemError, {
    code: "IS_DIRECTORY",
    message: /Cannot delete directory.*deleteFile\(\)/,
  });
  await fails(session.listFiles(".dot/two"), FileSystemError, { code: "NOT_DIRECTORY" });
  await session.deleteFile(".dot/two");
  for (const method of ["readFile", "deleteFile", "listFiles"])
    await fails(session[method]("gone"), FileNotFoundError, { code: "FILE_NOT_FOUND", httpStatus: 404 });
  await fails(session.moveFile("gone", "there"), FileNotFoundError);
});

scenario("files: a listing that is larger than a message crosses RPC", async ({ box }) => {
  const [top, deep] = ["/tmp/long-listing", `${"d".repeat(240)}日/`.repeat(15)];
  await box.exec(`(mkdir -p ${top}/${deep}; cd ${top}/${deep}; seq 6000 | xargs touch)`);
  const { files, count } = await box.listFiles(top, { recursive: true });
  await box.exec(`rm -r ${top}`);
  like([count, files.length, new Set(files.map(({ relativePath }) => relativePath)).size], [6015, 6015, 6015]);
  like(files.at(-1), { name: "999", relativePath: `${deep}999`, permissions: { readable: true } });
});

scenario("files: watch and checkChanges", async ({ box, dir }) => {
  await box.mkdir(`${dir}/node_modules`, { recursive: true });
  const { version } = await box.checkChanges(dir);
  const stream = await box.watch(dir);
  await box.exec(`touch ${dir}/node_modules/ignored`);
  like(await box.checkChanges(dir, { since: version }), { status: "unchanged" });
  await box.writeFile(`${dir}/a`, "1");
  await box.deleteFile(`${dir}/a`);
  const seen = [];
  for await (const event of parseSSEStream(stream)) if (seen.push(event) === 4) break;
  like(seen, [
    { type: "watching", path: dir },
    ...["create", "modify", "delete"].map((eventType) => ({ eventType, path: `${dir}/a`, isDirectory: false })),
  ]);
  like(await box.checkChanges(dir, { since: version }), { status: "changed" });
  await fails(box.watch(dir, { include: ["a"], exclude: ["b"] }), sandloft.ValidationFailedError);
});

scenario("gitCheckout clones, and keeps credentials out of its errors", async ({ box, dir }) => {
  await box.exec(
    `git init -qb trunk ${dir}/app.git; git -C ${dir}/app.git -c user.name=t -c user.email=t@example.com commit -qm first --allow-empty`,
  );
  like(await box.gitCheckout(`file://${dir}/app.git`, { depth: 1 }), {
    success: true,
    branch: "trunk",
    targetDir: "/workspace/app",
  });
  const options = { targetDir: `${dir}/other` };
  await fails(
    box.gitCheckout(`file://${dir}/app.git`, { ...options, branch: "nope" }),
    sandloft.GitBranchNotFoundError,
  );
  await fails(box.gitCheckout(`file://${dir}/missing`, options), sandloft.GitRepositoryNotFoundError);
  await fails(box.gitCheckout("--upload-pack=id"), sandloft.InvalidGitUrlError);
  await fails(box.gitCheckout("https://localhost/a", { cloneTimeoutMs: 0 }), sandloft.ValidationFailedError);
  const error = await fails(box.gitCheckout("http://me:hunter2@localhost:9/a.git", options), sandloft.GitNetworkError);
  assert.doesNotMatch(JSON.stringify(error), /hunter2/);
});
