// `bun test/sim/run.ts FIRST COUNT`: that many histories, from that seed on. It stops at the first violation, and prints
// the history that led to it. The last line is JSON, for whoever started it.
import { History } from "./history.ts";

const STEPS = 50;
const [first = 1, count = 1] = process.argv.slice(2).map(Number);

let result = { histories: count };
for (let seed = first; seed < first + count; seed++) {
  try {
    await new History(seed).run(STEPS);
  } catch (error) {
    console.log(
      `${error.trace?.join("\n")}\n${error.stack}\nReplay it with: npm run soak -- --histories 1 --seed ${seed}`,
    );
    result = { histories: seed - first + 1, seed, violation: error.message };
    break;
  }
}
console.log(JSON.stringify(result));
process.exit(result.violation ? 1 : 0);
