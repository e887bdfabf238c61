// Real databases and git, written to without rest while their container is saved and killed.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { FAULTS } from "./faults.ts";

/** Each transaction moves money between two accounts and counts itself, so the sum shows a torn state. */
const ACCOUNTS = `create table account (id integer primary key, balance integer, padding text);
  create index by_balance on account (balance); create table commits (n integer); insert into commits values (0);
  with recursive n (i) as (select 1 union all select i + 1 from n where i < 2000) insert into account select i, 0, '${"x".repeat(200)}' from n;`;
const TRANSFERS = `while :; do echo "begin; update account set balance = balance - $((n = RANDOM)) where id = $((RANDOM % 2000 + 1));
  update account set balance = balance + $n where id = $((RANDOM % 2000 + 1)); update commits set n = n + 1; commit;"; sleep 0.005; done`;
const COUNT = "select n from commits";
const BALANCED = "select sum(balance) from account";
const AS_POSTGRES = "setpriv --reuid=postgres --regid=postgres --init-groups";
const PSQL = "psql -qAt -h /tmp -U postgres";

const sqlite = (mode) => ({
  create: `sqlite3 db "pragma journal_mode = ${mode}; ${ACCOUNTS}"`,
  check: `[ "$(sqlite3 db 'pragma integrity_check; ${BALANCED}' | xargs)" = "ok 0" ]`,
  write: `${TRANSFERS} | sqlite3 -cmd '.timeout 10000' db`,
  count: `sqlite3 -cmd '.timeout 60000' db '${COUNT}'`,
});

const startPostgres = `rm -f data/postmaster.pid; ${AS_POSTGRES} pg_ctl -sw -D data -l /tmp/postgres.log -o '-k /tmp' start`;
const startRedis = `redis-server --appendonly yes --save '1 1' --auto-aof-rewrite-min-size 64kb --daemonize yes --dir .
  until [ "$(redis-cli ping 2>&1)" = PONG ]; do sleep 0.05; done`;

/** `check` runs the program's own checker on what a wake has brought back, and leaves any server running. */
const PROGRAMS = {
  postgres: {
    create: `chown postgres .; ${AS_POSTGRES} initdb --data-checksums --no-sync -D data; ${startPostgres}; ${PSQL} -c "${ACCOUNTS}"`,
    check: `${startPostgres}; pg_amcheck -h /tmp -U postgres --install-missing --heapallindexed --parent-check postgres
      [ "$(${PSQL} -c '${BALANCED}')" = 0 ]`,
    write: `${TRANSFERS} | ${PSQL}`,
    count: `${PSQL} -c '${COUNT}'`,
  },
  redis: {
    create: `${startRedis}; redis-cli mset up 0 down 0`,
    check: `redis-check-aof appendonlydir/*.manifest; [ ! -e dump.rdb ] || redis-check-rdb dump.rdb; ${startRedis}
      (( $(redis-cli get up) + $(redis-cli get down) == 0 ))`,
    write: `while :; do printf 'multi\\nincr up\\ndecr down\\nexec\\n'; sleep 0.005; done | redis-cli >/dev/null`,
    count: "redis-cli get up",
  },
  "sqlite-journal": sqlite("delete"),
  "sqlite-wal": sqlite("wal"),
  git: {
    create:
      "git init -q; git config user.name t; git config user.email t@example.com; git commit -q --allow-empty -m 0",
    // Git leaves its locks behind when it is killed.
    check: "git fsck --full; find .git -name '*.lock' -delete",
    write: "while :; do echo $RANDOM >f$((RANDOM % 50)); git add -A; git commit -qm more; done",
    count: "git rev-list --count HEAD",
  },
};

/** Runs `rounds` of work, saves and then a kill or a sleep. Gives how many commits each program has kept. */
export async function soakPrograms(client, id, rounds, choose) {
  const box = await client.create({ id, image: "database", saveEvery: 1 });
  async function each(step) {
    const outputs = {};
    for (const [name, program] of Object.entries(PROGRAMS)) {
      const result = await box.exec(`set -e; mkdir -p ${name}; cd ${name}; ${program[step]}`, { timeoutMs: 120_000 });
      assert.equal(result.exitCode, 0, `${name}: ${step} failed.\n${result.stdout}\n${result.stderr}`);
      outputs[name] = Number(result.stdout);
    }
    return outputs;
  }
  await each("create");
  let kept = {};
  for (let round = 0; round < rounds; round++) {
    for (const [cwd, { write }] of Object.entries(PROGRAMS))
      await box.api.call("startProcess", { command: write, cwd });
    await sleep(choose([500, 1500]));
    const acknowledged = await each("count");
    await box.save();
    // Periodic saves go on meanwhile, so the kill may fall in one.
    await sleep(choose([0, 300, 1100, 2500]));
    if (round % 3 === 2) await box.sleep();
    else assert.ok(await FAULTS["container killed"](box));
    await box.exec("true").catch((error) => assert.equal(error.code, "CONTAINER_LOST"));
    await each("check");
    kept = await each("count");
    for (const name in kept) assert.ok(kept[name] >= acknowledged[name], `${name} lost commits that a save had kept.`);
    await expectNoMiss(box);
  }
  for (const name in kept) assert.ok(kept[name] > rounds, `${name} hardly wrote.`);
  assert.deepEqual((await box.api.call("verify", {})).problems, []);
  await box.destroy();
  return kept;
}

/** The save before a sleep is a full scan, and says so if it finds what the journal did not. */
export async function expectNoMiss(box) {
  const { events } = await box.api.call("events", {});
  assert.deepEqual(
    events.filter(({ type }) => type === "journal-missed"),
    [],
  );
}
