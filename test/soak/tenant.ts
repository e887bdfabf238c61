// One sandbox's load, and what it is owed. A call may fail under a fault; a call that succeeds must be right.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";

/** Each transaction moves money between two accounts, so a torn state has another sum. */
const BANK = `python3 -c 'import random, sqlite3, sys, time
db = sqlite3.connect("bank.db", isolation_level=None, timeout=60)
db.executescript("pragma journal_mode = " + sys.argv[1] + """; create table if not exists account (id integer primary key, balance, padding);
  with n (i) as (select 1 union all select i + 1 from n where i < 2000) insert or ignore into account select i, 0, randomblob(200) from n""")
while True:
    db.execute("begin")
    for amount in (7, -7): db.execute("update account set balance = balance + ? where id = ?", [amount, random.randint(1, 2000)])
    db.execute("commit")
    time.sleep(0.1)'`;
const AUDIT_BANK = `sqlite3 -cmd '.timeout 60000' bank.db 'pragma integrity_check; select sum(balance), max(balance) > 0 from account'`;

export class Tenant {
  /** Lines of the log that a save has acknowledged. */
  #durable = new Set();
  #serial = 0;

  constructor(box) {
    this.box = box;
  }

  async open(journalMode) {
    await this.box.writeFile("log", "");
    await this.box.startService({ name: "bank", command: `exec ${BANK} ${journalMode}` });
    await this.box.exec(`until ${AUDIT_BANK} | grep -qx '0|1'; do sleep 0.1; done`, { timeoutMs: 120_000 });
    await this.box.save();
  }

  async auditBank() {
    const { exitCode, stdout, stderr } = await this.box.exec(AUDIT_BANK);
    if (exitCode < 128) assert.equal(stdout + stderr, "ok\n0|1\n", "A database came back unsound.");
  }

  /** The log, which has every durable line, and no line twice. */
  async audit() {
    const lines = (await this.box.readText("log")).split("\n").filter(Boolean);
    const present = new Set(lines);
    assert.equal(present.size, lines.length, "A command ran twice.");
    assert.deepEqual([...this.#durable.difference(present)], [], "An acknowledged save was lost.");
    return lines;
  }

  steps = {
    append: async () => {
      const line = ++this.#serial;
      const { exitCode, stdout } = await this.box.exec(`echo ${line} >>log; sleep 0.2; echo done ${line}`);
      if (exitCode === 0) assert.equal(stdout, `done ${line}\n`, "A command reported a false success.");
    },
    save: async () => {
      const lines = await this.audit();
      if (!(await this.box.save()).lostChanges) for (const line of lines) this.#durable.add(line);
    },
    stream: async () => {
      let text = "";
      for await (const event of this.box.stream("for i in 1 2 3; do echo $i; sleep 0.1; done")) {
        if (event.type === "stdout") text += event.data;
        if (event.exitCode === 0) assert.equal(text, "1\n2\n3\n", "A stream reported a false success.");
      }
    },
    file: async () => {
      // It names itself, so that any whole version passes and a mixture of two does not.
      const content = createHash("shake256", { outputLength: 1.5e6 })
        .update(String(++this.#serial))
        .digest();
      const sum = (bytes) => createHash("sha256").update(bytes).digest();
      await this.box.writeFile("blob", Buffer.concat([sum(content), content]));
      const back = Buffer.from(await this.box.readFile("blob"));
      assert.ok(sum(back.subarray(32)).equals(back.subarray(0, 32)), "A file came back torn.");
    },
    code: async () => {
      const { error, stdout } = await this.box.runCode(
        "await new Promise(r => setTimeout(r, 100)); console.log(6 * 7)",
        {
          language: "javascript",
        },
      );
      if (!error) assert.equal(stdout, "42\n", "A cell reported a false success.");
    },
    checkpoint: () => this.box.api.call("createCheckpoint", { automatic: true }),
    bank: () => this.auditBank(),
    sleep: () => this.box.sleep(),
  };
}
