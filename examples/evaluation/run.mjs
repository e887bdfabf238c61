// Builds an environment once, runs a task in 20 copies of it, five at a time, and adds up the results and the cost.
//   node --env-file=.dev.vars examples/evaluation/run.mjs
import { recipe, Sandloft } from "sandloft/client";

const [TASKS, AT_ONCE] = [20, 5];
const sandloft = new Sandloft();

const solve = `
import { factorial } from "mathjs";
console.log(JSON.stringify({ task: Number(process.argv[2]), answer: factorial(Number(process.argv[2])) }));
`;
const environment = recipe()
  .run("apt-get update -qq && apt-get install -y -qq --no-install-recommends bc")
  .run("npm install --no-audit --no-fund mathjs")
  .copy("solve.mjs", solve);
// The second run finds the recipe unchanged, and builds nothing.
const template = await sandloft.buildTemplate("evaluation", environment, {
  onLog: (text) => process.stderr.write(text),
});

async function evaluate(task) {
  const sandbox = await sandloft.create({ from: template.name, network: "none", destroyAfter: "10m" });
  try {
    const solved = await sandbox.exec(["node", "solve.mjs", String(task)]);
    const checked = await sandbox.exec(`seq -s '*' ${task} | bc`);
    const passed = solved.exitCode === 0 && JSON.parse(solved.stdout).answer === Number(checked.stdout);
    return { task, passed, costUsd: (await sandbox.usage()).costUsd };
  } finally {
    await sandbox.destroy();
  }
}

const waiting = Array.from({ length: TASKS }, (_, i) => i + 1).values();
const results = [];
await Promise.all(
  Array.from({ length: AT_ONCE }, async () => {
    for (const task of waiting) results.push(await evaluate(task));
  }),
);
const costUsd = results.reduce((sum, result) => sum + result.costUsd, 0);
console.log(`${results.filter(({ passed }) => passed).length} of ${TASKS} passed, for $${costUsd.toFixed(6)}`);
