// Runs histories in processes of their own, one for each core. It works under Node and under Bun.
import { execFile } from "node:child_process";
import { availableParallelism } from "node:os";

const BUN = "node_modules/.bin/bun";

function runShare(first, count, mutation) {
  const args = ["--preload", "./test/sim/mutations.ts", "test/sim/run.ts", String(first), String(count)];
  const env = { ...process.env, SANDLOFT_MUTATION: mutation ?? "" };
  return new Promise((resolve, reject) => {
    execFile(BUN, args, { env, maxBuffer: 2 ** 26 }, (error, stdout, stderr) => {
      const lines = stdout.trim().split("\n");
      if (!lines.at(-1).startsWith("{")) return reject(new Error(stderr || error.message));
      const result = JSON.parse(lines.pop());
      if (result.violation && !mutation) console.error(lines.join("\n"));
      resolve(result);
    });
  });
}

/** Gives `{ histories }`, or else the first violation with its `seed`. */
export async function runHistories({ first, count, mutation, processes = Math.min(availableParallelism(), count) }) {
  const startOf = (i) => first + Math.floor((count * i) / processes);
  const shares = Array.from({ length: processes }, (_, i) =>
    runShare(startOf(i), startOf(i + 1) - startOf(i), mutation),
  );
  const results = await Promise.all(shares);
  return (
    results.find(({ violation }) => violation) ?? { histories: results.reduce((sum, each) => sum + each.histories, 0) }
  );
}
