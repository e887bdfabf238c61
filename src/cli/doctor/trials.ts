// What differs between a laptop and Cloudflare, each tried on sandboxes of its own. A trial gives what to say of its success.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocket } from "ws";
import { failedWith } from "../../protocol/errors.ts";
import { GiB } from "../../protocol/limits.ts";
import { SIZES } from "../../protocol/settings.ts";
import { INSTANCES } from "../../protocol/usage.ts";
import type { CreateOptions } from "../../sdk/client.ts";
import type { SandboxHandle } from "../../sdk/handle.ts";
import { Caveat, rawError } from "./report.ts";
import { isLocal, PREVIEW_REMEDY, visit } from "./visit.ts";

export interface Bench {
  /** The Worker's address. */
  url: string;
  /** The sandbox is destroyed when the trial is over. */
  create(options?: CreateOptions): Promise<SandboxHandle>;
}

const STARTS = 10;
const TRANSFER_MB = 200;
const APART_MS = 2000;
/** Cloudflare closes a WebSocket after about 100 silent seconds, and the deployed profile after 30. */
const IDLE_SECONDS = { deployed: 130, local: 35 };

function insist(condition: unknown, problem: string): void {
  if (!condition) throw new Error(problem);
}

async function sh(sandbox: SandboxHandle, command: string): Promise<string> {
  const { exitCode, stdout, stderr } = await sandbox.exec(command, { timeoutMs: 300_000 });
  insist(exitCode === 0, `\`${command.slice(0, 120)}\` exited with ${exitCode}: ${stderr.trim().split("\n").at(-1)}`);
  return stdout.trim();
}

async function timed(work: () => Promise<unknown>): Promise<string> {
  const began = Date.now();
  await work();
  return `${((Date.now() - began) / 1000).toFixed(1)} s`;
}

/** For what the `default` scheduling policy lacks. */
function unlessFixed(error: unknown): never {
  throw failedWith(error, "VALIDATION_FAILED") ? new Caveat(`Not tried. ${error.message}`) : error;
}

/** How long after the first piece the last one came. */
async function spreadOf(pieces: AsyncIterable<unknown>): Promise<number> {
  const times: number[] = [];
  for await (const _ of pieces) times.push(Date.now());
  return (times.at(-1) ?? 0) - (times[0] ?? 0);
}

async function guest({ create }: Bench): Promise<string> {
  const sandbox = await create();
  const name = await sh(sandbox, "uname -n");
  insist(name.length < 64, `Its host name has ${name.length} characters, which Python's http.server cannot take.`);
  await sh(sandbox, 'grep -qwF "$(uname -n)" /etc/hosts || { echo "/etc/hosts lacks the host name" >&2; false; }');
  await sh(sandbox, "touch /dev/shm/doctor");
  await sh(
    sandbox,
    "! command -v python3 || python3 -c 'import multiprocessing, socket; multiprocessing.Lock(); socket.getfqdn()'",
  );
  const { location } = await sandbox.info();
  const root = await sh(sandbox, "stat -f -c %T /");
  return `its name and /dev/shm work; the root is ${root}; ${location?.roundTripMs} ms from its object, at ${location?.site}`;
}

async function sizes({ create }: Bench): Promise<string> {
  const said: string[] = [];
  let refused: unknown;
  for (const size of SIZES) {
    try {
      said.push(`${size} ${await timed(async () => (await create({ size }).catch(unlessFixed)).destroy())}`);
    } catch (error) {
      // Cloudflare's types list this size, and its documentation refuses it.
      if (size !== "basic") throw error instanceof Caveat ? error : new Error(`${size}: ${rawError(error)}`);
      refused = error;
    }
  }
  if (refused) throw new Caveat(`${said.join(", ")}; "basic" did not start: ${rawError(refused)}`);
  return said.join(", ");
}

async function memory({ create }: Bench): Promise<string> {
  const sandbox = await create({ size: "lite" }).catch(unlessFixed);
  await sh(sandbox, "echo kept >/tmp/doctor");
  // `tail` holds a line until its end.
  const { exitCode, outOfMemory } = await sandbox.exec(
    `head -c ${2 * INSTANCES.lite.memoryGiB * GiB} /dev/zero | tail -n 1 >/dev/null`,
  );
  if (exitCode === 0)
    throw new Caveat("Sizes are not enforced here. Locally, SANDLOFT_PROFILE=deployed enforces them.");
  insist(outOfMemory, `A process that took too much memory exited with ${exitCode}, and was not reported.`);
  await sh(sandbox, "cat /tmp/doctor");
  return "on lite, a process that takes too much is killed and reported, and the sandbox goes on";
}

async function starts({ create }: Bench): Promise<string> {
  const all = await Promise.allSettled(
    Array.from({ length: STARTS }, () => timed(async () => sh(await create(), "true"))),
  );
  const failures = all.flatMap((each) => (each.status === "rejected" ? [rawError(each.reason)] : []));
  insist(failures.length === 0, `${failures.length} of ${STARTS} failed: ${[...new Set(failures)].join(" ")}`);
  const times = all.flatMap((each) => (each.status === "fulfilled" ? [each.value] : []));
  times.sort((a, b) => Number.parseFloat(a) - Number.parseFloat(b));
  return `${STARTS} at once, each to its first command in ${times[0]} to ${times.at(-1)}`;
}

async function transfer({ create }: Bench): Promise<string> {
  const sandbox = await create({ saveEvery: "1h" });
  const before = await sh(sandbox, `head -c ${TRANSFER_MB}000000 /dev/urandom >data; cksum data`);
  const [down, up] = [await timed(() => sandbox.sleep()), await timed(() => sandbox.wake())];
  insist((await sh(sandbox, "cksum data")) === before, "The file came back different.");
  return `${TRANSFER_MB} MB came back whole: the sleep took ${down}, and the wake ${up}`;
}

async function snapshot({ create }: Bench): Promise<string> {
  const sandbox = await create({ keepSystem: true }).catch(unlessFixed);
  await sh(sandbox, "echo kept >/opt/doctor");
  const [down, up] = [await timed(() => sandbox.sleep()), await timed(() => sandbox.wake())];
  const failure = (await sandbox.api.call("events", {})).events.find(({ type }) =>
    /^snapshot-(failed|missing)$/.test(type),
  );
  insist(!failure, failure?.message ?? "");
  await sh(sandbox, "cat /opt/doctor");
  return `the system outlasted a sleep, which took ${down}, and the wake ${up}`;
}

/** The one host that is allowed is the Worker's own, so that no third party hears of the test. */
async function egress({ create, url }: Bench): Promise<string> {
  const own = isLocal(url) ? undefined : new URL(url);
  const sandbox = await create({ network: { allow: own ? [own.hostname] : [] } });
  const statusOf = (address: string): Promise<string> =>
    sh(sandbox, `env -i curl -sS -m 30 -o /dev/null -w '%{http_code}' '${address}'`);
  const blocked = await statusOf("https://blocked.sandloft.invalid/");
  insist(blocked === "403", `A host that is not allowed answered ${blocked}.`);
  if (!own) return "HTTPS is intercepted and trusted, and a host that is not allowed is blocked";
  const allowed = await statusOf(`${own.origin}/health`);
  insist(
    allowed === "200",
    `${own.origin}/health answered a sandbox with ${allowed}. Is global_fetch_strictly_public set?`,
  );
  return "HTTPS is intercepted and trusted; a host that is allowed answers, and any other is blocked";
}

async function streams({ create }: Bench): Promise<string> {
  const events = (await create()).stream(`echo first; sleep ${APART_MS / 1000}; echo second`);
  const ms = await spreadOf(events);
  insist(ms > APART_MS / 2, `Output that was written ${APART_MS} ms apart came ${ms} ms apart.`);
  return "a command's output comes as it is written";
}

async function hangUp({ create }: Bench): Promise<string> {
  const sandbox = await create();
  // It writes nothing, so only word of the hang-up can end it.
  const events = await sandbox.api.subscribe("exec", { command: "echo $$ >/tmp/pid; echo; exec sleep 600" });
  for await (const event of events) if (event?.type === "stdout") break;
  const gone = 'for i in {1..100}; do kill -0 "$(</tmp/pid)" || exit 0; sleep 0.2; done; false';
  insist((await sandbox.exec(gone)).exitCode === 0, "A command was still running 20 s after its client had hung up.");
  return "a command ends when its client hangs up";
}

async function socket({ create, url }: Bench): Promise<string> {
  const sandbox = await create();
  const seconds = isLocal(url) ? IDLE_SECONDS.local : IDLE_SECONDS.deployed;
  const terminal = new WebSocket(await sandbox.socketUrl({}));
  const closed = once(terminal, "close").then(([code]) =>
    Promise.reject(new Error(`The terminal was closed, with code ${code}.`)),
  );
  const answered = new Promise((resolve) =>
    terminal.on("message", (data) => String(data).includes("=42") && resolve(data)),
  );
  const timers = new AbortController();
  const wait = (ms: number): Promise<unknown> => sleep(ms, undefined, { signal: timers.signal });
  try {
    await Promise.race([closed, wait(seconds * 1000)]);
    terminal.send(Buffer.from("echo =$((6*7))\n"));
    insist(await Promise.race([closed, answered, wait(20_000)]), "The terminal gave no answer.");
  } finally {
    timers.abort();
    terminal.terminate();
  }
  return `a terminal still answers after ${seconds} idle seconds`;
}

const SERVER = `Bun.serve({ port: 8000, fetch: () => new Response(async function* () {
  yield "first"; await Bun.sleep(${APART_MS}); yield "second" }, { headers: { "content-type": "text/plain" } }) })`;

async function previews({ create, url }: Bench): Promise<string> {
  const sandbox = await create();
  const exposed = await sandbox.exposePort(8000).catch((error) => {
    throw failedWith(error, "CUSTOM_DOMAIN_REQUIRED") ? new Caveat(`Not tried. ${error.message}`) : error;
  });
  await sandbox.startService({ name: "doctor", port: 8000, command: `bun -e '${SERVER}'` });
  const reply = await visit(exposed.url, url, { "accept-encoding": "gzip, br" }).catch((error) => {
    throw new Error(`${exposed.url}: ${rawError(error)}. ${PREVIEW_REMEDY}`);
  });
  const ms = await spreadOf(reply);
  insist(reply.statusCode === 200, `${exposed.url} answered ${reply.statusCode}. ${PREVIEW_REMEDY}`);
  insist(ms > APART_MS / 2, `Pieces that were written ${APART_MS} ms apart came ${ms} ms apart.`);
  return "a preview URL reaches a server, whose reply comes as it is written";
}

export const TRIALS = {
  guest,
  sizes,
  memory,
  starts,
  transfer,
  snapshot,
  egress,
  streams,
  "hang-up": hangUp,
  previews,
  socket,
};
export type TrialName = keyof typeof TRIALS;
