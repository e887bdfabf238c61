// Faults that the core once had, as changes to its source, with the violation that each leads to. The simulation has to find each when it is put back.
// As a preload, this makes the one that SANDLOFT_MUTATION names.
import { readFileSync } from "node:fs";

export const MUTATIONS = {
  "a diff, a fork or a command forgets a loss": [
    "src/sandbox/features/history.ts",
    "return next({ ...result, lostChanges: this.lostChanges }, held);",
    "const { lostChanges } = this; saves.lossReported(); return next({ ...result, lostChanges }, held);",
    /did not tell of a loss/,
  ],
  "an old rescue snapshot overwrites a newer store": [
    "src/sandbox/lifecycle/filling.ts",
    'if (!rescue || !Object.hasOwn(rescue.heads, store)) return "everything";',
    'return rescue ? "keepDisk" : "everything";',
    /which is older/,
  ],
  "progress frames hold the lock for ever": [
    "src/sandbox/lifecycle/patience.ts",
    'Math.min(hurriedAt, endAt("usual"), heardAt + SILENT_MS)',
    "heardAt + SILENT_MS",
    /had no answer/,
  ],
  "an expiry destroys a sandbox that was just extended": [
    "src/sandbox/lifecycle/lifecycle.ts",
    "(records.live && !wanted())",
    "false",
    /was destroyed/,
  ],
  "a deleted volume's readers cannot wake": [
    "src/sandbox/lifecycle/filling.ts",
    'if (!failedWith(error, "VOLUME_NOT_FOUND")) throw error;',
    "throw error;",
    /There is no volume/,
  ],
  "a fork does not hold its packs": [
    "src/store/mover.ts",
    "await packs.declare({ packs: wanted });",
    "{ refused: [] };",
    /A pack that .* needs was deleted/,
  ],
  "a late message gives a pack up": [
    "src/catalog/holders.ts",
    "WHERE serial < excluded.serial AND released_at IS NULL RETURNING id",
    "RETURNING id",
    /needs was deleted|bucket is not empty/,
  ],
  "nothing sweeps the bucket": [
    "src/catalog/holders.ts",
    "if (orphans.length > 0) await",
    "if (false) await",
    /bucket is not empty/,
  ],
  "a snapshot that lags is taken for the head": [
    "src/store/catch-up.ts",
    "if (number === head.number) return { number };",
    "return { number };",
    /woke with/,
  ],
  "SIGTERM goes unheard": [
    "src/sandbox/lifecycle/watcher.ts",
    "this.#listen(container).catch(logUnexpected);",
    "",
    /lost changes/,
  ],
};

const chosen = process.env.SANDLOFT_MUTATION;
if (chosen) {
  const [file, right, wrong] = MUTATIONS[chosen];
  const source = readFileSync(file, "utf8");
  if (!source.includes(right)) throw new Error(`${file} no longer has \`${right}\`. Put the fault back another way.`);
  Bun.plugin({
    name: "mutation",
    setup: (build) =>
      build.onLoad({ filter: new RegExp(`${file}$`) }, () => ({
        contents: source.replace(right, wrong),
        loader: "ts",
      })),
  });
}
