// A dockerd of our own: its files, socket and bridge are apart from any other engine's, and it leaves iptables alone.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { basename, join } from "node:path";
import { cacheDir, SetupError } from "../common.mjs";
import { attempt, lines, signalProcess, waitFor } from "../process.ts";
import { createBridge, createNamespace, inNamespace, removeNetwork } from "./network.ts";

/** Room for the image's layers and a few dozen builds of the agent. */
const BUILD_CACHE_LIMIT = "16GB";
const STOP_MS = 20_000;

export class Daemon {
  readonly dir: string;
  /** Names the bridge and the namespace. An interface name has at most 15 characters. */
  readonly id: string;
  readonly socket: string;
  /** Under /run, because the path of a socket must be short. */
  readonly #runDir: string;
  readonly #config: string;
  readonly #seed: number;

  constructor(name: string) {
    this.dir = join(cacheDir, "engines", name);
    const hash = createHash("sha256").update(this.dir).digest();
    this.id = `sandloft-${hash.toString("hex", 0, 3)}`;
    this.#seed = hash.readUInt8(3);
    this.#runDir = join("/run", this.id);
    this.#config = join(this.dir, "daemon.json");
    this.socket = join(this.#runDir, "docker.sock");
  }

  answers(): Promise<boolean> {
    return new Promise((resolve) => {
      const request = get({ socketPath: this.socket, path: "/_ping", agent: false, timeout: 10_000 }, (response) =>
        resolve(response.resume().statusCode === 200),
      );
      request.on("timeout", () => request.destroy()).on("error", () => resolve(false));
    });
  }

  /** Starts afresh, clearing away what a killed run left. */
  async start({ sealed }: { sealed: boolean }): Promise<void> {
    await this.stop();
    mkdirSync(this.dir, { recursive: true });
    mkdirSync(this.#runDir, { recursive: true, mode: 0o700 });
    const namespace = sealed ? this.id : undefined;
    if (namespace) await createNamespace(namespace);
    const gateway = await createBridge(this.id, this.#seed, namespace);
    const config = {
      "data-root": join(this.dir, "data"),
      "exec-root": join(this.#runDir, "exec"),
      pidfile: join(this.#runDir, "docker.pid"),
      hosts: [`unix://${this.socket}`],
      group: "root",
      "containerd-namespace": this.id,
      "containerd-plugins-namespace": `${this.id}-plugins`,
      bridge: this.id,
      "host-gateway-ip": gateway,
      // A sidecar's published port leads into its sandbox, so only this machine may reach it.
      ip: "127.0.0.1",
      iptables: false,
      "ip-forward": false,
      "ip-masq": false,
      "shutdown-timeout": 2,
      "log-opts": { "max-size": "10m" },
      builder: { gc: { enabled: true, policy: [{ all: true, keepStorage: BUILD_CACHE_LIMIT }] } },
    };
    writeFileSync(this.#config, JSON.stringify(config, null, 2));

    const logFile = join(this.dir, "dockerd.log");
    const log = openSync(logFile, "w");
    const [program, ...args] = inNamespace(namespace, ["dockerd", "--config-file", this.#config]);
    const child = spawn(program, args, { cwd: "/", detached: true, stdio: ["ignore", log, log] });
    closeSync(log);
    child.unref();
    await waitFor(() => child.exitCode !== null || this.answers(), 60_000);
    if (await this.answers()) return;
    await this.stop();
    const tail = readFileSync(logFile, "utf8").trim().split("\n").slice(-5).join("\n");
    throw new SetupError(`The private engine did not start. The end of ${logFile}:\n${tail}`);
  }

  async stop(): Promise<void> {
    await terminate(this.#config);
    // A dockerd that was killed leaves its containerd, and a shim for each container. The next containerd would wait
    // for the database that the old one has locked, or for a shim that does not answer, until dockerd gave up on it.
    const containerd = join(this.#runDir, "exec", "containerd");
    await kill(join(containerd, "containerd.toml"));
    await kill(join(containerd, "containerd.sock"));
    // After a kill, the ID in one of these may belong to a stranger, whom dockerd would take for a running engine.
    for (const file of [join(this.#runDir, "docker.pid"), join(containerd, "containerd.pid")]) {
      rmSync(file, { force: true });
    }
    await unmountUnder([this.dir, this.#runDir]);
    await removeNetwork(this.id);
    rmSync(this.socket, { force: true });
  }
}

/** The engine's processes that have this file as an argument. A file of process IDs does not outlast every kill. */
function processesWith(file: string): number[] {
  return readdirSync("/proc")
    .filter((name) => {
      const [program = "", ...args] = /^\d+$/.test(name) ? readOrEmpty(`/proc/${name}/cmdline`).split("\0") : [];
      return /^(dockerd|containerd)/.test(basename(program)) && args.includes(file);
    })
    .map(Number);
}

function childrenOf(pid: number): number[] {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name) && readOrEmpty(`/proc/${name}/status`).includes(`\nPPid:\t${pid}\n`))
    .map(Number);
}

/** Asks first, and gives time to stop the containers, unless the process has itself been stopped. */
async function terminate(file: string): Promise<void> {
  const running = () =>
    processesWith(file).filter((pid) => !readOrEmpty(`/proc/${pid}/status`).includes("\nState:\tT"));
  for (const pid of running()) signalProcess(pid, "SIGTERM");
  await waitFor(() => running().length === 0, STOP_MS);
  await kill(file);
}

/** A shim's child is a container's first process, which takes the rest of the container with it. */
async function kill(file: string): Promise<void> {
  for (const pid of processesWith(file)) {
    for (const each of [...childrenOf(pid), pid]) signalProcess(each, "SIGKILL");
  }
  await waitFor(() => processesWith(file).length === 0, STOP_MS);
}

/** A killed dockerd leaves its mounts, which would keep the cache folder from being deleted. */
async function unmountUnder(dirs: string[]): Promise<void> {
  const points = lines(readOrEmpty("/proc/self/mounts"))
    .map((line) => line.split(" ")[1] ?? "")
    .map((point) => point.replace(/\\(\d{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8))))
    .filter((point) => dirs.some((dir) => point.startsWith(`${dir}/`)));
  if (points.length > 0) await attempt(["umount", "--lazy", ...points.reverse()]);
}

function readOrEmpty(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return "";
  }
}
