// Runs Claude Code in a sandbox that can reach only npm and the model's API, and that never holds the API key.
//   ANTHROPIC_API_KEY=... node --env-file=.dev.vars examples/coding-agent/run.mjs "Write fizzbuzz.py and run it"
import { Sandloft } from "sandloft/client";

const [task] = process.argv.slice(2);
const { ANTHROPIC_API_KEY: value, ANTHROPIC_BASE_URL = "https://api.anthropic.com" } = process.env;
if (!task || !value) throw new Error("Give a task as the argument, and set ANTHROPIC_API_KEY.");
const { hostname } = new URL(ANTHROPIC_BASE_URL);

const sandbox = await new Sandloft().create({
  destroyAfter: "1h",
  // IS_SANDBOX lets it skip its permission prompts as root.
  env: { ANTHROPIC_BASE_URL, IS_SANDBOX: "1", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
  network: {
    allow: ["npm", hostname],
    secrets: { ANTHROPIC_API_KEY: { value, hosts: [hostname], header: "x-api-key" } },
  },
});

async function run(command) {
  for await (const event of sandbox.stream(command)) {
    if (event.type === "stdout" || event.type === "stderr") process[event.type].write(event.data);
    if (event.type === "exit" && event.exitCode !== 0) throw new Error(`The command exited with ${event.exitCode}.`);
  }
}

try {
  await run('echo "The sandbox sees the key as $ANTHROPIC_API_KEY"; npm install --global @anthropic-ai/claude-code');
  const before = await sandbox.checkpoint();
  await run(["claude", "--dangerously-skip-permissions", "--print", task]);
  console.log("Its changes:", await sandbox.diff(before.id));
  const { entries } = await sandbox.api.call("egressLog", {});
  console.log("It asked for:", new Set(entries.map(({ host, verdict }) => `${host} (${verdict})`)));
} finally {
  await sandbox.destroy();
}
