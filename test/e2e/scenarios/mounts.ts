import { BucketUnmountError, InvalidMountConfigError, MissingCredentialsError } from "../../../src/index.ts";
import { fails, like, scenario, until } from "../worker/scenario.ts";

for (const localBucket of [undefined, true]) {
  scenario(`mountBucket shows an R2 binding${localBucket ? ", as a local copy" : ""}`, async ({ own, env }) => {
    const [box, bucket, prefix] = [own(), env.BACKUP_BUCKET, crypto.randomUUID()];
    const textOf = async (key) => (await bucket.get(`${prefix}/${key}`))?.text();
    const mount = () => box.mountBucket("BACKUP_BUCKET", "/mnt/r2", { localBucket, prefix: `/${prefix}` });
    await bucket.put(`${prefix}/in/a & b`, "old");
    await mount();
    like(
      await box.exec("cat 'in/a & b' && mv in out && seq 4000000 >big && cp big twin && mv twin moved", {
        cwd: "/mnt/r2",
      }),
      { stdout: "old", stderr: "" },
    );
    await until(async () => (await bucket.head(`${prefix}/moved`))?.size === 30_888_896 && !(await textOf("in/a & b")));
    like(await textOf("out/a & b"), "old");
    await fails(mount(), InvalidMountConfigError, { message: /already in use/ });

    await box.stop();
    await mount();
    like((await box.exec("tail -n1 /mnt/r2/moved")).stdout, "4000000");
    if (!localBucket) {
      const busy = await box.startProcess("sleep 99", { cwd: "/mnt/r2" });
      await fails(box.unmountBucket("/mnt/r2"), BucketUnmountError);
      await busy.kill();
      await busy.waitForExit();
    }
    await box.unmountBucket("/mnt/r2");
    like([(await box.exists("/mnt/r2")).exists, await textOf("out/a & b")], [false, "old"]);
    await fails(box.unmountBucket("/mnt/r2"), InvalidMountConfigError);
  });
}

scenario(
  "a copy of a bucket hides an object that has a directory's name, and leaves it there",
  async ({ own, env }) => {
    const [box, bucket, prefix] = [own(), env.BACKUP_BUCKET, crypto.randomUUID()];
    for (const key of ["a", "a/b/c"]) await bucket.put(`${prefix}/${key}`, key);
    await box.mountBucket("BACKUP_BUCKET", "/mnt/r2", { localBucket: true, prefix: `/${prefix}` });
    like((await box.exec("cat /mnt/r2/a/b/c")).stdout, "a/b/c");
    await box.unmountBucket("/mnt/r2");
    like((await bucket.list({ prefix })).objects.length, 2);
  },
);

scenario("a listing of an R2 binding comes in pages, in both of S3's forms", async ({ own, env }) => {
  const [box, prefix] = [own(), crypto.randomUUID()];
  for (const key of ["a", "b/1", "b/2", "c", "d/1"]) await env.BACKUP_BUCKET.put(`${prefix}/${key}`, "");
  await box.mountBucket("BACKUP_BUCKET", "/mnt/r2", { prefix: `/${prefix}` });
  const name = (await box.exec("pgrep -a s3fs")).stdout.split(" ")[2];
  for (const [form, asked, told] of [
    [{}, "marker", "NextMarker"],
    [{ "list-type": 2 }, "continuation-token", "NextContinuationToken"],
  ]) {
    const seen = [];
    for (let next = ""; next !== undefined; ) {
      const query = new URLSearchParams({ ...form, delimiter: "/", "max-keys": 2, ...(next && { [asked]: next }) });
      const { stdout } = await box.exec(["curl", "-s", `http://buckets.sandloft.internal/${name}/?${query}`]);
      seen.push(...Array.from(stdout.matchAll(/<(?:Key|CommonPrefixes><Prefix)>([^<]+)/g), ([, key]) => key));
      next = new RegExp(`<${told}>([^<]+)`).exec(stdout)?.[1];
    }
    like(seen.sort(), ["a", "b/", "c", "d/"]);
  }
});

scenario("mountBucket refuses what 0.x refuses", async ({ box }) => {
  const endpoint = "http://127.0.0.1:1";
  await fails(box.mountBucket("b", "/mnt", { endpoint }), MissingCredentialsError);
  for (const [args, message] of [
    [["NO_SUCH", "/mnt"], /R2 bindings/],
    [["BACKUP_BUCKET", "mnt"], /^mountPath/],
    [["BACKUP_BUCKET", "/mnt", { prefix: "a" }], /^prefix/],
    [["Not_A_Name", "/mnt", { endpoint }], /^bucket/],
  ])
    await fails(box.mountBucket(...args), InvalidMountConfigError, { message });
});
