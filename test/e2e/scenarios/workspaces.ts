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
