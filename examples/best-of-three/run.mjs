// Tries three fixes for a failing test in three forks, merges the one that passes, and prints it as a patch.
//   node --env-file=.dev.vars examples/best-of-three/run.mjs | git apply --directory=examples/best-of-three/project
import { readdir, readFile } from "node:fs/promises";
import { Sandloft } from "sandloft/client";

const project = new URL("project/", import.meta.url);

/** A scripted stand-in for a model. Each attempt replaces the line that the failing tests point to. */
const ATTEMPTS = ["values.sort((a, b) => a - b)", "values.toSorted()", "values.toSorted((a, b) => a - b)"];
async function model(sandbox, attempt) {
  const [{ path }] = (await sandbox.search("values.sort()", { literal: true })).matches;
  await sandbox.writeFile(path, (await sandbox.readText(path)).replace("values.sort()", attempt));
}

const sandbox = await new Sandloft().create({ network: "none", expiresAt: "1h" });
const forks = [];
try {
  for (const name of await readdir(project)) await sandbox.writeFile(name, await readFile(new URL(name, project)));
  await sandbox.exec(
    "git init -q && git add . && git -c user.name=agent -c user.email=agent@localhost commit -qm start",
  );
  await sandbox.checkpoint("start");

  for (const _ of ATTEMPTS) forks.push(await sandbox.fork({ expiresAt: "1h" }));
  const passed = await Promise.all(
    forks.map(async (fork, i) => {
      await model(fork, ATTEMPTS[i]);
      const job = await fork.startJob("node --test >test.log");
      const { status, exitCode } = await fork.waitForJob(job.id);
      const passes = status === "exited" && exitCode === 0;
      console.error(`${ATTEMPTS[i]} ${passes ? "passes" : "fails"}`);
      return passes;
    }),
  );
  if (!passed.includes(true)) throw new Error("No attempt passed.");

  await sandbox.merge(forks[passed.indexOf(true)]);
  process.stdout.write(await sandbox.patch("start", undefined, { gitignore: true }));
} finally {
  await Promise.all([sandbox, ...forks].map((each) => each.destroy()));
}
