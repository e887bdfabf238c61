// The baseline: the least that an object and a server in the same image could do.
import { DurableObject } from "cloudflare:workers";

const SERVER = `Bun.serve({ port: 47653, idleTimeout: 0, maxRequestBodySize: 1e12, async fetch(request) {
  const query = new URL(request.url).searchParams;
  if (query.has("work")) return new Response(await work[query.get("work")](request));
  if (query.has("js")) return new Response(String(await eval(query.get("js"))));
  const command = query.get("sh");
  if (!command) return new Response("hi");
  const child = Bun.spawn(["sh", "-c", command], { stdin: request.body ? "pipe" : "ignore" });
  if (!request.body) return new Response(child.stdout);
  for await (const piece of request.body) { child.stdin.write(piece); await child.stdin.flush(); }
  await child.stdin.end();
  return new Response(String(await child.exited));
} })`;
const ROW_BYTES = 2 ** 20;

const FS = 'var fs = process.getBuiltinModule("fs");';
const REPL = {
  python: ["python3", "-uc", "import sys\nfor line in sys.stdin: print(eval(line))"],
  node: ["node", "-e", 'readline.createInterface(process.stdin).on("line", (line) => console.log(eval(line)))'],
};
/** Routes that do the very work that the agent has to, and check nothing. They are added at first need. */
const WORK = `${FS} var repls = {}; globalThis.work = {
  bash: () => Bun.spawn(["bash", "-c", "echo hi"], { stderr: "pipe" }).stdout,
  async write(request) { fs.writeFileSync("new", await request.bytes()); fs.renameSync("new", "a.txt"); return "done"; },
  read: () => fs.readFileSync("a.txt"),
  list: () => JSON.stringify(fs.readdirSync("many").map((name) => [name, fs.lstatSync("many/" + name)])),
  ...Object.fromEntries(Object.entries(${JSON.stringify(REPL)}).map(([name, argv]) => [name, async (request) => {
    const repl = (repls[name] ??= Bun.spawn(argv, { stdin: "pipe" }));
    repl.reader ??= repl.stdout.getReader();
    repl.stdin.write(await request.text() + "\\n");
    for (var text = ""; !text.endsWith("\\n"); ) text += Buffer.from((await repl.reader.read()).value);
    return text;
  }])),
}`;

export class Bare extends DurableObject {
  constructor(ctx, env) {
    super(ctx, env);
    if (ctx.container.running) void ctx.container.setInactivityTimeout(3_600_000);
  }

  #kept;

  get #port() {
    this.#kept ??= this.ctx.container.getTcpPort(47653);
    return this.#kept;
  }

  async start() {
    const { container } = this.ctx;
    container.start({ image: container.images.default, enableInternet: true, entrypoint: ["bun", "-e", SERVER] });
    await container.setInactivityTimeout(3_600_000);
    this.#kept = undefined;
    while (!(await this.ping().catch(() => ""))) await scheduler.wait(5);
  }

  async stop() {
    await this.ctx.container.destroy();
  }

  async ping() {
    return (await this.#port.fetch("http://bare/")).text();
  }

  fetch(request) {
    return this.#port.fetch(request);
  }

  async text(command, body) {
    return (await this.#sh(command, body)).text();
  }

  async evaluate(js) {
    return (await this.#port.fetch(`http://bare/?${new URLSearchParams({ js })}`)).text();
  }

  #hasWork;

  async work(name, body) {
    this.#hasWork ??= await this.evaluate(WORK);
    return (await this.#port.fetch(`http://bare/?work=${name}`, { method: body ? "POST" : "GET", body })).text();
  }

  async saveTar() {
    const { sql } = this.ctx.storage;
    sql.exec("CREATE TABLE IF NOT EXISTS rows (id INTEGER PRIMARY KEY, data BLOB)");
    const reader = (await this.#sh("tar -c -C /workspace . | zstd")).body.getReader({ mode: "byob" });
    for (;;) {
      const { value } = await reader.readAtLeast(ROW_BYTES, new Uint8Array(ROW_BYTES));
      if (!value?.length) return this.ctx.storage.sync();
      sql.exec("INSERT INTO rows VALUES (NULL, ?)", value);
    }
  }

  async restoreTar() {
    const rows = this.ctx.storage.sql.exec("SELECT data FROM rows ORDER BY id");
    const body = new ReadableStream({
      pull(stream) {
        const { done, value } = rows.next();
        return done ? stream.close() : stream.enqueue(new Uint8Array(value.data));
      },
    });
    const code = await this.text("zstd -d | tar -x -C /workspace", body);
    if (code !== "0") throw new Error(`tar gave ${code}`);
  }

  /** Puts what `saveTar` kept in the bucket, as one object. */
  async moveTar(key) {
    const { sql } = this.ctx.storage;
    const { readable, writable } = new FixedLengthStream(sql.exec("SELECT total(length(data)) AS n FROM rows").one().n);
    const [put, writer] = [this.env.SANDLOFT_BUCKET.put(key, readable), writable.getWriter()];
    for (const { data } of sql.exec("SELECT data FROM rows ORDER BY id")) await writer.write(data);
    await Promise.all([writer.close(), put]);
  }

  async restoreMovedTar(key, delayMs) {
    await scheduler.wait(delayMs);
    const code = await this.text("zstd -d | tar -x -C /workspace", (await this.env.SANDLOFT_BUCKET.get(key)).body);
    if (code !== "0") throw new Error(`tar gave ${code}`);
  }

  #sh(command, body) {
    return this.#port.fetch(`http://bare/?${new URLSearchParams({ sh: command })}`, {
      method: body ? "POST" : "GET",
      body,
    });
  }
}
