// Warm calls, large transfers and starts, each beside the bare server doing the least that could pass for it.
import assert from "node:assert/strict";
import { getSandbox, proxyToSandbox } from "../../src/index.ts";
import { compare, row, timed } from "./measure.ts";

const BIG = 256 * 2 ** 20;

export async function withBoth(env, work) {
  const id = crypto.randomUUID().slice(0, 8);
  const [box, bare] = [getSandbox(env.Sandbox, id, { persist: [] }), env.Bare.getByName(id)];
  await Promise.all([box.start(), bare.start()]);
  try {
    return await work(box, bare, id);
  } finally {
    await Promise.all([box.destroy(), bare.stop()]);
  }
}

async function sizeOf(stream) {
  const reader = stream.getReader({ mode: "byob" });
  for (let size = 0, buffer = new ArrayBuffer(2 ** 20); ; ) {
    const { done, value } = await reader.read(new Uint8Array(buffer));
    if (done) return size;
    size += value.length;
    buffer = value.buffer;
  }
}

function zeros() {
  let left = BIG / 2 ** 20;
  return new ReadableStream({
    pull: (stream) => (left-- > 0 ? stream.enqueue(new Uint8Array(2 ** 20)) : stream.close()),
  });
}

export const commands = (env) =>
  withBoth(env, async (box, bare) => {
    const ping = () => bare.ping();
    const echo = (options) => async () => assert.match((await box.exec("echo hi", options)).stdout, /^hi/);
    const stream = async () => assert.match(await new Response(await box.execStream("echo hi")).text(), /"complete"/);
    const seq = async () => assert.equal((await box.exec("seq 200000")).stdout.length, 1_288_894);
    const bash = async () => assert.equal(await bare.work("bash"), "hi\n");
    for (let i = 0; i < 500; i++) await Promise.all([echo()(), ping(), bash()]);
    return [
      await compare("exec in a session, beside the round trip", 2, echo(), ping),
      await compare("exec in a fresh shell", 1.25, echo({ sessionId: null }), bash, { roundTrip: ping }),
      await compare("execStream, to its end", 1.25, stream, bash, { roundTrip: ping }),
      await compare("seq 200000, beside the same bytes", 2, seq, () => bare.text("seq 200000"), { batch: 2 }),
    ];
  });

export const files = (env) =>
  withBoth(env, async (box, bare) => {
    const ping = () => bare.ping();
    const text = "x".repeat(1024);
    await box.exec("mkdir many; touch many/{1..200}");
    const upload = async () => assert.equal((await box.writeFile("big", zeros())).bytesWritten, BIG);
    const download = async () =>
      assert.equal(await sizeOf((await box.readFile("big", { encoding: "none" })).content), BIG);
    const bareUpload = async () =>
      (await bare.fetch("http://bare/?sh=cat>big", { method: "POST", body: zeros() })).text();
    const bareDownload = async () =>
      assert.equal(await sizeOf((await bare.fetch("http://bare/?sh=cat+big")).body), BIG);
    await bare.text("mkdir many; cd many; touch $(seq 200)");
    const pairs = {
      "write 1 KiB": [() => box.writeFile("a.txt", text), () => bare.work("write", text)],
      "read 1 KiB": [
        async () => assert.equal((await box.readFile("a.txt")).content, text),
        async () => assert.equal(await bare.work("read"), text),
      ],
      "list 200 files": [
        async () => assert.equal((await box.listFiles("many")).count, 200),
        async () => assert.equal(JSON.parse(await bare.work("list")).length, 200),
      ],
    };
    for (let i = 0; i < 300; i++) for (const work of Object.values(pairs).flat()) await work();
    const rows = [];
    for (const [name, pair] of Object.entries(pairs))
      rows.push(await compare(name, name.includes("KiB") ? 1.25 : null, ...pair, { roundTrip: ping }));
    return [
      ...rows,
      await compare("256 MiB in, beside the same stream", 1.25, upload, bareUpload, { rounds: 5, batch: 1 }),
      await compare("256 MiB out, beside the same stream", 1.25, download, bareDownload, { rounds: 5, batch: 1 }),
    ];
  });

export const code = (env) =>
  withBoth(env, async (box, bare) => {
    const ping = () => bare.ping();
    const rows = [];
    for (const language of ["python", "javascript", "typescript"]) {
      const context = await box.createCodeContext({ language });
      const add = async () => assert.equal((await box.runCode("1+1", { context })).results[0].text, "2");
      const bareAdd = async () =>
        assert.equal(await bare.work(language === "python" ? language : "node", "1+1"), "2\n");
      await add();
      await scheduler.wait(3000);
      for (let i = 0; i < 300; i++) await Promise.all([add(), bareAdd()]);
      rows.push(await compare(`1+1 in ${language}`, 1.25, add, bareAdd, { roundTrip: ping }));
    }
    const samples = [[], []];
    for (let round = 0; round < 9; round++) {
      let context = null;
      // Both come after a pause, in which the pool refills and everything goes cold.
      await scheduler.wait(3000);
      samples[0].push(
        await timed(async () => {
          context = await box.createCodeContext();
        }),
      );
      await scheduler.wait(3000);
      samples[1].push(await timed(ping));
      await box.deleteCodeContext(context.id);
    }
    return [...rows, row("a new Python context, from the pool", 5, ...samples)];
  });

export const previews = (env) =>
  withBoth(env, async (box, bare) => {
    await (await box.startProcess(`bun -e 'Bun.serve({ port: 3000, fetch: () => new Response("hi") })'`)).waitForPort(
      3000,
    );
    const { url } = await box.exposePort(3000);
    const visit = async () => assert.equal(await (await proxyToSandbox(new Request(url), env)).text(), "hi");
    for (let i = 0; i < 300; i++) await Promise.all([visit(), bare.ping()]);
    return [await compare("a preview request", 1.5, visit, () => bare.ping())];
  });

export async function starts(env) {
  const samples = [[], []];
  for (let round = 0; round < 9; round++) {
    const id = crypto.randomUUID();
    const [box, bare] = [getSandbox(env.Sandbox, id), env.Bare.getByName(id)];
    samples[0].push(await timed(() => box.exec("echo hi")));
    await box.destroy();
    samples[1].push(await timed(() => bare.start()));
    await bare.stop();
  }
  return [row("create and first command, beside a bare start", 1.1, ...samples)];
}

export const memory = (env) =>
  withBoth(env, async (box, bare) => {
    const mib = async (run, field) => [
      Number(await run(`grep -sh ^${field}: /proc/[0-9]*/smaps_rollup | awk '{ kb += $2 } END { print kb / 1024 }'`)),
    ];
    const [ours, theirs] = [async (sum) => (await box.exec(sum)).stdout, (sum) => bare.text(sum)];
    const modules = '["node:fs", "node:net", "node:crypto", "node:zlib", "bun:ffi"]';
    assert.equal(await bare.evaluate(`${modules}.map(process.getBuiltinModule).filter(Boolean).length`), "5");
    await box.exec("echo hi");
    await scheduler.wait(5000);
    return [
      row("memory of an idle sandbox", 1.25, await mib(ours, "Pss"), await mib(theirs, "Pss"), "MiB"),
      row("of which not mapped from files", null, await mib(ours, "Pss_Anon"), await mib(theirs, "Pss_Anon"), "MiB"),
    ];
  });
