// Saves and restores while real programs run, with Docker's default capabilities.
import { expect } from "vitest";
import { call, test, unique, until } from "./client.ts";

const SQLITE = `import http.server, sqlite3
db = sqlite3.connect("fruit.db", isolation_level=None)
db.executescript("pragma journal_mode=wal; create table if not exists fruit (name)")
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/": db.execute("insert into fruit values (?)", [self.path[1:]])
        self.send_response(200); self.end_headers()
        self.wfile.write(db.execute("select group_concat(name) from fruit").fetchone()[0].encode())
http.server.HTTPServer(("", 8000), Handler).serve_forever()`;
const PSQL = "until pg_isready -qh /tmp; do sleep 0.05; done; psql -qAt -h /tmp -U postgres";

const DATABASES = {
  SQLite: {
    prepare: (box) => box.write("server.py", SQLITE),
    service: { command: "python3 server.py", port: 8000 },
    ask: (name = "") => `until curl -s 127.0.0.1:8000/${name}; do sleep 0.05; done`,
  },
  Postgres: {
    image: "database",
    prepare: (box) =>
      box.sh(
        "install -do postgres pg; su postgres -c 'initdb -ND pg; echo \"create table fruit (name text)\" | postgres --single -D pg'",
      ),
    service: {
      command: "exec setpriv --reuid=postgres --regid=postgres --init-groups postgres -D pg -k /tmp",
      port: 5432,
    },
    ask: (name) =>
      `${PSQL} ${name ? `-c "insert into fruit values ('${name}')"` : ""} -c "select string_agg(name, ',') from fruit"`,
  },
};

test.for(Object.keys(DATABASES))(
  "a service with %s goes on from a restore, and keeps what follows",
  async (kind, { create }) => {
    const { image, prepare, service, ask } = DATABASES[kind];
    const box = await create({ image });
    const fruit = async (name) => (await box.sh(ask(name))).trim();
    await prepare(box);
    await box.post("/services", { name: "db", ...service });
    await box.post("/processes", { command: "while :; do echo line; sleep 0.05; done >>app.log" });
    await fruit("fig");
    await box.post("/checkpoints", { name: "fig" });
    expect(await fruit("kiwi")).toBe("fig,kiwi");
    expect((await box.post("/checkpoints/fig/restore")).stopped).toEqual([{ kind: "service", name: "db" }]);
    const lines = await box.sh("wc -l <app.log");
    expect([await fruit(), await fruit("lime")]).toEqual(["fig", "fig,lime"]);
    await until(async () => Number(await box.sh("wc -l <app.log")) > Number(lines));
    await box.post("/sleep");
    expect(await fruit()).toBe("fig,lime");
  },
);

test("another user's write through a mapping is in the next save", async ({ create }) => {
  const box = await create({ saveEvery: "1h" });
  await box.sh("echo aaaa >file; chown user file");
  const script = `import mmap
with open("/workspace/file", "r+b") as f: m = mmap.mmap(f.fileno(), 0)
for i in range(2): m[i] = ord(input()); print("wrote", i, flush=True)
input()`;
  const { id } = await box.post("/processes", { argv: ["python3", "-c", script], user: "user", openStdin: true });
  const write = async (i, letter) => {
    await box.post(`/processes/${id}/stdin`, { stdin: `${letter}\n` });
    await box.post(`/processes/${id}/wait`, { log: `wrote ${i}` });
  };
  await write(0, "b");
  await box.post("/save");
  await write(1, "c");
  await box.post("/checkpoints", { name: "mapped" });
  expect(await box.read("file", { checkpoint: "mapped" })).toBe("bcaa\n");
});

test("a restore leaves alone a volume that was attached where the checkpoint has files", async ({ create }) => {
  const [box, name] = [await create(), unique()];
  await call("POST", "/volumes", { name });
  await box.sh("mkdir data; echo old >data/file");
  await box.post("/checkpoints", { name: "before" });
  await box.sh("rm -r data");
  await box.patch({ volumes: [{ name, path: "/workspace/data" }] });
  await box.sh("echo volume >data/file");
  await box.post("/checkpoints/before/restore");
  await box.post("/sleep");
  expect(await box.sh("cat data/file")).toBe("volume\n");
});

test("a sandbox that keeps /etc wakes, and one with too long a path saves the rest and names it", async ({
  create,
}) => {
  const box = await create({ persist: ["/workspace", "/etc"] });
  await box.sh(
    "echo kept | tee file >/etc/mine; for i in $(seq 20); do mkdir $(printf %0250d 0); cd 0*; done; touch deep",
  );
  const { leftOut } = await box.post("/save");
  expect(JSON.stringify(leftOut)).toContain("/workspace/000");
  expect(await box.eventTypes()).toContain("left-out");
  await box.post("/sleep");
  expect(await box.sh("cat file /etc/mine")).toBe("kept\nkept\n");
});

test("automatic checkpoints give way to the quota, and a restore works when it is full", async ({ create }) => {
  const box = await create({ storageQuota: 20 * 2 ** 20 });
  await box.write("file", "first");
  await box.post("/checkpoints", { name: "first" });
  for (let i = 0; i < 12; i++) await box.sh("head -c 2M /dev/urandom >file", { checkpoint: true });
  expect(await box.post("/sleep")).toMatchObject({ state: "asleep" });
  await box.sh("head -c 30M /dev/urandom >file");
  const { undo } = await box.post("/checkpoints/first/restore");
  expect(await box.read("file")).toBe("first");
  expect(await box.get(`/stat?path=file&checkpoint=${undo.id}`)).toMatchObject({ size: 30 * 2 ** 20 });
});
