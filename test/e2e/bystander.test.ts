// A sandbox that can see another container's processes, as one under an old compatibility date sees its host's.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { Sandloft } from "../../src/sdk/client.ts";
import { docker } from "../docker.ts";
import { API_KEY, startWrangler } from "../wrangler.ts";

const AS_USER = "setpriv --reuid=user --regid=user --clear-groups";
// The last has used CPU time, which the sandbox's meter would show if it counted strangers.
const BYSTANDERS = `sleep 7001 & ${AS_USER} sleep 7002 & (setsid sleep 7003 &)
  python3 -c 'import os, time
while time.process_time() < 3: pass
os.execvp("sleep", ["sleep", "7004"])' & wait`;

let [bystander, wrangler, client] = [];

/** The numbers of the `sleep`s that begin with this digit, each followed by its state. */
async function sleepers(digit) {
  const list = await docker("exec", bystander, "ps", "-e", "-o", "s=,args=");
  const found = list.matchAll(new RegExp(`^(\\S) sleep (${digit}00\\d)$`, "gm"));
  return Array.from(found, ([, state, number]) => `${number} ${state}`).sort();
}

const UNHARMED = ["7001 S", "7002 S", "7003 S", "7004 S"];
const DAEMONS = ["8001 S", "8002 S", "8003 S", "8004 S"];
/** Each leaves its parent, in a way of its own. */
const START_DAEMONS = `setsid -f sleep 8001; ( (sleep 8002 &) & ); setsid -f ${AS_USER} env -i sleep 8003
  chroot / setsid -f sleep 8004`;

beforeAll(async () => {
  const run = ["run", "--detach", "--network=none", "--entrypoint=/usr/bin/tini", process.env.SANDLOFT_TEST_IMAGE];
  bystander = await docker(...run, "--", "bash", "-c", BYSTANDERS);
  const edit = (spec, { isSidecar }) => {
    if (!isSidecar) spec.HostConfig.PidMode = `container:${bystander}`;
  };
  wrangler = await startWrangler("wrangler.toml", { edit });
  client = new Sandloft({ url: wrangler.origin, apiKey: API_KEY });
  await vi.waitFor(async () => expect(await sleepers(7)).toEqual(UNHARMED), { timeout: 90_000, interval: 200 });
}, 240_000);

afterAll(async () => {
  await wrangler?.stop();
  if (bystander) await docker("rm", "--force", bystander);
});

test("a timeout, killAllProcesses, a sleep and a destroy end the sandbox's daemons, and spare a bystander", async () => {
  const box = await client.create({});
  expect((await box.exec("pgrep -cf '^sleep 700'")).stdout).toBe("4\n");
  const startDaemons = async (more = "") => {
    await box.api.call("startProcess", { command: `${START_DAEMONS}\n${more}` });
    await expect.poll(() => sleepers(8)).toEqual(expect.arrayContaining(DAEMONS));
  };
  const expectOnlyBystanders = async () => {
    await expect.poll(() => sleepers(8)).toEqual([]);
    expect(await sleepers(7)).toEqual(UNHARMED);
  };

  const timedOut = await box.exec(`${START_DAEMONS}; sleep 8005`, { timeoutMs: 1000 });
  expect(timedOut).toMatchObject({ timedOut: true, stderr: "" });
  await expectOnlyBystanders();

  await startDaemons();
  await box.api.call("killAllProcesses", {});
  await expectOnlyBystanders();

  // Only the agent's SIGTERM lets this one write, since the engine would kill it outright.
  await startDaemons(`sudo -u user setsid -f bash -c 'trap "echo asked >/tmp/out/last; exit" TERM; sleep 8005 & wait'`);
  await box.exec("mkdir -m 777 out; ln -s /workspace/out /tmp/out");
  await expect.poll(() => sleepers(8)).toContain("8005 S");
  await box.sleep();
  await expectOnlyBystanders();
  expect((await box.exec("cat out/last")).stdout).toBe("asked\n");

  await startDaemons();
  await box.destroy();
  await expectOnlyBystanders();
});

test("the meter counts the sandbox's CPU time, a daemon's included, and not a bystander's", async () => {
  const box = await client.create({});
  const cpuSeconds = async () => (await box.api.call("metrics", {})).samples.at(-1).cpuSeconds;
  const before = await cpuSeconds();
  expect(before).toBeLessThan(3);
  await box.exec(["setsid", "-f", "python3", "-c", "import time\nwhile time.process_time() < 0.5: pass"]);
  await expect.poll(cpuSeconds).toBeGreaterThan(before + 0.45);
  await box.destroy();
});

test("doctor warns of the shared process IDs from the sandbox's event, names the flag, and passes", async () => {
  const env = { ...process.env, SANDLOFT_URL: wrangler.origin, SANDLOFT_API_KEY: API_KEY };
  const { stdout } = await promisify(execFile)(process.execPath, ["scripts/sandloft.ts", "doctor"], { env });
  expect(stdout).toMatch(/^warn +processes +The container can see .*"containers_pid_namespace"/m);
  expect(stdout).toMatch(/^ok +previews/m);
});
