// Buckets as directories: through s3fs and as copies, on a real S3 server and on wrangler's R2.
import { afterAll, expect } from "vitest";
import { call, test, unique } from "./client.ts";
import { credentials, startS3 } from "./s3.ts";
import { newTenant } from "./tenant.ts";

const s3 = await startS3("data");
afterAll(s3.stop);

const ODD = "a b+c&é's%20#.txt";
const remote = (more) => ({
  path: "/workspace/data",
  bucket: "data",
  endpoint: s3.endpoint,
  credentials,
  prefix: unique("p&"),
  ...more,
});

test.for([false, true])(
  "a bucket is read, written, never saved and mounted again on wake (copy: %s)",
  async (copy, { create }) => {
    const mount = remote({ copy });
    const key = (name) => `${mount.prefix}/${name}`;
    for (const name of ["in/old", "gone", ODD]) await s3.put(key(name), name);
    const box = await create({ mounts: [mount], network: "none", keepSystem: true });
    const sh = (command) => box.sh(command, { cwd: mount.path, env: { ODD } });
    expect(await sh('find . -type f | sort; cat in/old "$ODD"')).toBe(`./${ODD}\n./gone\n./in/old\nin/old${ODD}`);

    await sh('seq 4000000 >big; mv "$ODD" "in/$ODD"; echo more >>in/old; echo own >../own');
    await sh('runuser -u user -- sh -c "echo hi >in/users"');
    await box.write("data/api", "by the API");
    await expect
      .poll(async () => Promise.all(["in/old", `in/${ODD}`, ODD, "api"].map((name) => s3.get(key(name)))))
      .toEqual(["in/oldmore\n", ODD, undefined, "by the API"]);
    await expect.poll(async () => (await s3.get(key("big")))?.length).toBe(30_888_896);
    await s3.put(key("new"), "from outside");
    await expect.poll(() => sh("cat new || true")).toBe("from outside");

    await box.post("/processes", {
      command: "trap 'echo last >last; exit' TERM; touch /tmp/set; sleep 99 & wait",
      cwd: mount.path,
    });
    await expect.poll(() => box.sh("ls /tmp")).toContain("set");
    const { id } = await box.post("/checkpoints", {});
    const asleep = await box.post("/sleep");
    expect([await s3.get(key("last")), asleep.storedBytes < 100_000]).toEqual(["last\n", true]);
    expect((await box.get(`/dir?path=.&checkpoint=${id}`)).entries.map(({ name }) => name)).toEqual(["own"]);
    await s3.delete(key("gone"));
    expect(await box.read("data/last")).toBe("last\n");
    await box.post(`/checkpoints/${id}/restore`);
    expect(await sh("ls")).toBe("api\nbig\nin\nlast\nnew\n");

    await sh("echo final >final");
    await box.call("DELETE", `/mounts?path=${mount.path}`);
    expect([await box.sh("ls"), (await box.get()).mounts]).toEqual(["own\n", []]);
    expect(await Promise.all(["final", "last", "gone"].map((name) => s3.get(key(name))))).toEqual([
      "final\n",
      "last\n",
      undefined,
    ]);
  },
);

test("the credentials stay outside, and so does all but the prefix, whatever the sandbox asks", async ({ create }) => {
  const [open, closed] = [remote(), remote({ path: "/mnt/closed", readOnly: true })];
  await s3.put(`${closed.prefix}/file`, "kept");
  const box = await create({ mounts: [open, closed] });
  const seen = await box.sh("cat /proc/[0-9]*/{cmdline,environ} 2>/dev/null; true");
  const [info, record] = [await box.get(), await box.tap("record")];
  expect(seen + JSON.stringify([info, record, await call("GET", `/audit?sandbox=${box.id}`)])).not.toMatch(
    /the-secret|the-access/,
  );
  // What info gives can be sent back, but not made to reach more.
  await box.patch({ mounts: info.mounts });
  for (const wider of [{ prefix: "/" }, { readOnly: false }, { endpoint: "http://127.0.0.1:1" }])
    await expect(box.patch({ mounts: [{ ...info.mounts[1], ...wider }] })).rejects.toThrow("credentials: are required");

  const [inOpen, inClosed] = [open, closed].map(({ path }) => new RegExp(`(\\w{24})\0${path}`).exec(seen)[1]);
  const status = (...args) => box.sh(`curl -s --path-as-is -o /dev/null -w '%{http_code}' ${args.join(" ")}`);
  const url = (path) => `'http://buckets.sandloft.internal/${path}'`;
  expect(await status(url(`${inClosed}/file`))).toBe("200");
  for (const attempt of [
    [url(`${inOpen}/..%2Foutside`)],
    [url(`${inOpen}/?prefix=../`)],
    [url(`${inOpen}/file?acl`)],
    [url(`${inOpen}/?versions`)],
    ["-X DELETE", url(`${inOpen}/`)],
    ["-X PUT -H 'x-amz-copy-source: /data/outside'", url(`${inOpen}/stolen`)],
    ["-X DELETE", url(`${inClosed}/file`)],
  ])
    expect(await status(...attempt), attempt.join(" ")).toBe("403");
  expect((await box.exec("touch /mnt/closed/new")).stderr).toContain("Read-only");

  await box.sh("pkill -KILL s3fs");
  await expect.poll(() => box.sh("cat /mnt/closed/file || true")).toBe("kept");
  const { id } = await box.post("/processes", { command: "sleep 99", cwd: "/mnt/closed" });
  await expect(box.call("DELETE", "/mounts?path=/mnt/closed")).rejects.toMatchObject({ code: "UNMOUNT_FAILED" });
  await box.post(`/processes/${id}/kill`);
  expect(await box.sh("cat /mnt/closed/file")).toBe("kept");
});

test("a mount that cannot work says why and changes nothing, and one that fails at a wake is told", async ({
  create,
  named,
}) => {
  const box = await create();
  await box.write("full/file", "mine");
  for (const [change, message] of [
    [{ credentials: { ...credentials, secretAccessKey: "wrong" } }, "SignatureDoesNotMatch"],
    [{ endpoint: "http://127.0.0.1:1" }, "could not be reached"],
    [{ path: "/workspace/full" }, "not empty"],
    [{ path: "/workspace" }, "would cover /workspace"],
    [{ s3fsOptions: ["ro,url=http://elsewhere"] }, "cannot set"],
    [{ bucket: "SANDLOFT_BUCKET", endpoint: undefined, credentials: undefined }, "that can be mounted: BACKUP_BUCKET"],
  ])
    await expect(box.post("/mounts", remote(change)), message).rejects.toThrow(message);
  expect([(await box.get()).mounts, await box.sh("find . -mindepth 1")]).toEqual([[], "./full\n./full/file\n"]);
  await box.sh("rm /dev/fuse");
  await expect(box.post("/mounts", remote())).rejects.toThrow(/no FUSE.*localBucket/);

  const [unmade, broken] = [named(), remote({ endpoint: "http://127.0.0.1:1" })];
  await expect(call("POST", "/sandboxes", { id: unmade.id, mounts: [broken] })).rejects.toMatchObject({
    code: "MOUNT_FAILED",
  });
  expect(await unmade.status()).toBe(404);
  await box.post("/sleep");
  await box.patch({ mounts: [broken] });
  expect((await box.post("/wake")).mountErrors).toEqual({
    [broken.path]: expect.stringContaining("could not be reached"),
  });
  expect(await box.eventTypes()).toContain("mount-failed");

  const { client } = await newTenant();
  await expect(client.create({ mounts: [{ path: "/m", bucket: "BACKUP_BUCKET" }] })).rejects.toThrow("a tenant cannot");
});

test.for([false, true])(
  "replacing or moving a mount's parent takes nothing from the bucket (copy: %s)",
  async (copy, { create }) => {
    const mount = remote({ copy, path: "/workspace/project/data" });
    await s3.put(`${mount.prefix}/file`, "kept");
    const box = await create({ mounts: [mount] });
    const { id } = await box.post("/checkpoints", {});
    await box.sh("tar -cf /tmp/other.tar -C /etc hostname");
    const replace = box.call("PUT", "/archive?path=/workspace&replace=true&from=/tmp/other.tar");
    await expect(replace).rejects.toThrow("would empty the bucket at /workspace/project/data");
    await box.sh("mv project old");
    await box.post("/checkpoints", {});
    // With FUSE it cannot remove the directory that the mount is now in.
    await box.post(`/checkpoints/${id}/restore`).catch(() => {});
    await box.call("DELETE", `/mounts?path=${mount.path}`);
    await box.post("/sleep");
    expect(await s3.get(`${mount.prefix}/file`)).toBe("kept");
  },
);

test("new credentials are tried before they count, and a destroy sends what is left", async ({ create }) => {
  const mount = remote({ copy: true });
  const box = await create({ mounts: [mount] });
  const wrong = { ...mount, credentials: { ...credentials, secretAccessKey: "wrong" } };
  await expect(box.patch({ mounts: [wrong] })).rejects.toThrow("SignatureDoesNotMatch");
  await expect(box.patch({ mounts: [], volumes: [{ name: "none-such", path: "/v" }] })).rejects.toThrow("none-such");
  await box.write("data/last", "words");
  await box.call("DELETE", "");
  expect(await s3.get(`${mount.prefix}/last`)).toBe("words");
});

test("a copy changes nothing behind a link, and says when it has been moved away", async ({ create }) => {
  const [mount, closed] = [remote({ copy: true }), remote({ copy: true, path: "/mnt/closed", readOnly: true })];
  await s3.put(`${mount.prefix}/d/file`, "kept");
  const box = await create({ mounts: [mount, closed] });
  expect((await box.exec("runuser -u user -- touch /mnt/closed/new")).stderr).toContain("Permission denied");
  await box.sh(
    "cp -a data/d own; ln -s /workspace/own data/link; python3 -c \"import ctypes; ctypes.CDLL(None).renameat2(-100, b'data/link', -100, b'data/d', 2)\"",
  );
  await s3.put(`${mount.prefix}/d/file`, "from outside");
  await s3.put(`${mount.prefix}/later`, "");
  await expect.poll(() => box.sh("ls data")).toContain("later");
  expect(await box.sh("readlink data/d; cat own/file")).toBe("/workspace/own\nkept");
  await box.sh("mv data moved");
  await box.post("/sleep");
  expect(JSON.stringify(await box.get("/events"))).toContain("has been moved or removed");
});
