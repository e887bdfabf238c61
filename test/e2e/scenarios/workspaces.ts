import { getTemplates, getVolumes, SandboxError } from "../../../src/index.ts";
import { fails, like, scenario } from "../worker/scenario.ts";

scenario("checkpoints, forks, templates and volumes from a Worker", async ({ own, env }) => {
  const [templates, volumes] = [getTemplates(env.Sandbox), getVolumes(env.Sandbox)];
  await volumes.create("from-worker");
  const box = own({ volumes: [{ name: "from-worker", path: "/data" }] });
  await box.writeFile("file", "one");
  await box.writeFile("/data/shared", "volume");
  const { checkpoint, changes } = await box.exec("echo two >file", { checkpoint: true });
  like([changes, await box.diff(checkpoint)], Array(2).fill({ changed: ["/workspace/file"] }));
  like(
    [await box.readFile("file", { checkpoint }), await box.listFiles(".", { checkpoint })],
    [{ content: "one" }, { count: 1 }],
  );
  await box.createTemplate("from-worker");
  const fork = own({}, env.Sandbox, (await box.fork({ checkpoint })).id);
  await box.restoreCheckpoint(checkpoint);
  like(
    [await box.readFile("file"), await fork.exec("cat file /data/shared")],
    [{ content: "one" }, { stdout: "onevolume" }],
  );
  like(await own({ from: "from-worker" }).readFile("file"), { content: "two\n" });
  like(await box.listCheckpoints(), [{ kind: "exec" }, { kind: "undo" }]);
  await fails(box.deleteCheckpoint("nope"), SandboxError, { code: "CHECKPOINT_NOT_FOUND" });
  await fails(volumes.delete("from-worker"), SandboxError, { code: "VOLUME_IN_USE" });
  like(await box.verify(), { ok: true });
  await box.destroy();
  await Promise.all([volumes.delete("from-worker"), templates.delete("from-worker")]);
});

scenario("patches, merges, search, jobs and services from a Worker", async ({ own, env }) => {
  const box = own({ expiresAt: "1h" });
  await box.writeFile("file", "one\n");
  const { expiresAt } = await box.getInfo();
  const { id } = await box.fork();
  const fork = own({}, env.Sandbox, id);
  const job = await fork.startJob("echo two | tee file new");
  like(
    [await fork.waitForJob(job.id), await fork.getJobLogs(job.id)],
    [{ status: "exited", exitCode: 0 }, { stdout: "two\n" }],
  );
  like((await fork.patch("base", undefined, { path: ["file"] })).endsWith("-one\n+two\n"), true);
  const { undo } = await box.merge(id);
  await box.restoreCheckpoint(undo.id, { paths: ["file"] });
  like((await box.search("tw.")).matches, [{ path: "/workspace/new", line: 1, text: "two" }]);
  await fails(fork.merge(id), SandboxError, { code: "NOT_A_FORK" });
  await box.startService({ name: "idle", command: "sleep 99" });
  like(
    [await box.stopService("idle"), await box.resumeService("idle")],
    [{ status: "stopped" }, { status: "running" }],
  );
  like(await own({ expiresAt: "1h" }, env.Sandbox, (await box.getInfo()).id).getInfo(), { expiresAt });
});
