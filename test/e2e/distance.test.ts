// Deployed, a container can be far from its object. What a call costs there is its number of round trips.
import { expect } from "vitest";
import { test, visit } from "./client.ts";

const EACH_WAY_MS = 75;

test("with the container far away, each warm operation takes one round trip", async ({ create }) => {
  const box = await create({ saveEvery: "1h" });
  const url = await box.serve("python3 -m http.server 8000", 8000);
  await box.post("/code", { code: "1" });
  await box.post("/sessions", { id: "s" });
  await box.tap("moveAway", EACH_WAY_MS);
  const operations = {
    exec: () => box.sh("true"),
    session: () => box.sh("true", { session: "s" }),
    stream: async () => (await box.stream("echo hi")).text(),
    write: () => box.write("a", "text"),
    read: () => box.read("a"),
    list: () => box.get("/dir?path=."),
    archive: () => box.get("/archive?path=."),
    remove: () => box.call("DELETE", "/files?path=a"),
    start: () => box.post("/processes", { id: "p", command: "echo hi" }),
    logs: () => box.get("/processes/p/logs"),
    code: () => box.post("/code", { code: "1 + 1" }),
    preview: async () => expect((await visit(url)).status).toBe(200),
  };
  for (const [name, operation] of Object.entries(operations)) {
    await operation();
    expect(await box.tap("takeTrips"), name).toHaveLength(1);
  }
});

test("a save and a restore take no more round trips for a large tree than for a small one", async ({ create }) => {
  const box = await create({ saveEvery: "1h" });
  await box.tap("moveAway", EACH_WAY_MS);
  const tripsWith = async (command) => {
    await box.sh(command);
    const before = await box.fingerprint();
    await box.tap("takeTrips");
    await box.post("/sleep");
    await box.post("/wake");
    // How often the port is tried while the container starts has nothing to do with the tree.
    const trips = (await box.tap("takeTrips")).filter((path) => !/status|boot/.test(path));
    expect(await box.fingerprint()).toBe(before);
    return trips;
  };
  const small = await tripsWith("echo a >a");
  expect(small).toEqual(expect.arrayContaining(["/sync/save", "/sync/restore"]));
  expect(await tripsWith("head -c 40M /dev/urandom | split -a 4 -b 20000")).toEqual(small);
});
