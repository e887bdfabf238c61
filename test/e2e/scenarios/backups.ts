import * as sandloft from "../../../src/index.ts";
import { fails, like, scenario } from "../worker/scenario.ts";

scenario("backups: any sandbox restores one, exactly or over what is there", async ({ box, own, env, dir }) => {
  await box.exec(
    `git init -q ${dir}; (cd ${dir}; head -c 20M /dev/urandom >big; echo built >.gitignore; touch built a.log; ln -s big link)`,
  );
  const { stdout: sum } = await box.exec(`cksum ${dir}/big`);
  const backup = JSON.parse(
    JSON.stringify(await box.createBackup({ dir, name: "nightly", gitignore: true, excludes: ["*.log"] })),
  );
  like(await (await env.BACKUP_BUCKET.get(`backups/${backup.id}/meta.json`)).json(), {
    dir,
    name: "nightly",
    ttl: 259_200,
  });

  const other = own();
  await other.writeFile(`${dir}/newer`, "");
  like(await other.restoreBackup({ ...backup, localBucket: true }), { success: true, dir, id: backup.id });
  like(await other.exec(`ls ${dir}`), { stdout: "big\nlink\nnewer" });
  await other.restoreBackup(backup);
  like(await other.exec(`ls ${dir}; cksum ${dir}/big`), { stdout: `big\nlink\n${sum}` });
  for (const format of ["lz4", "gzip"])
    await other.restoreBackup(await box.createBackup({ dir, excludes: ["big"], compression: { format } }));
  like(await other.exec(`ls ${dir}`), { stdout: "a.log\nbuilt\nlink" });
});

scenario("backups: each failure has 0.x's class", async ({ box, dir }) => {
  for (const options of [{ dir: "/etc" }, { dir: "/tmp/../etc" }, { dir, ttl: 0 }, { dir, name: "a\n" }]) {
    await fails(box.createBackup(options), sandloft.InvalidBackupConfigError);
  }
  await fails(box.createBackup({ dir }), sandloft.BackupCreateError, { message: /not found/ });
  await fails(box.restoreBackup({ id: crypto.randomUUID(), dir }), sandloft.BackupNotFoundError, { httpStatus: 404 });
  await box.mkdir(dir);
  await fails(box.restoreBackup(await box.createBackup({ dir, ttl: 30 })), sandloft.BackupExpiredError);
});
