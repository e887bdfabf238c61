import { type ChildProcess, spawn } from "node:child_process";
import { join } from "node:path";
import { exitCode, waitFor } from "../../../scripts/process.ts";
import { freePort } from "../../ports.ts";
import { SET_UP_MS } from "./install.ts";
import { userEnv } from "./shell.ts";

/** A project's `sandloft dev`. */
export class DevServer {
  /** All that it has printed. */
  output = "";
  readonly port: number;
  readonly url: string;
  readonly #child: ChildProcess;
  readonly #exited: Promise<number>;

  private constructor(dir: string, port: number, args: string[]) {
    this.port = port;
    this.url = `http://localhost:${port}`;
    // Port 0 keeps the inspectors of runs that start together from choosing the same one.
    const flags = ["--port", String(port), "--inspector-port", "0", ...args];
    this.#child = spawn(join(dir, "node_modules", ".bin", "sandloft"), ["dev", ...flags], {
      cwd: dir,
      env: userEnv,
      stdio: ["ignore", "pipe", "pipe"],
    });
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text: string) => {
        this.output += text;
      });
    }
    this.#exited = exitCode(this.#child);
  }

  static async start(dir: string, ...args: string[]): Promise<DevServer> {
    const server = new DevServer(dir, await freePort(), args);
    const isReady = (): boolean => server.output.includes("Ctrl-C stops it");
    await waitFor(() => isReady() || server.#child.exitCode !== null, SET_UP_MS / 2);
    if (isReady()) return server;
    await server.stop();
    throw new Error(`sandloft dev did not become ready:\n${server.output}`);
  }

  /** As the printed examples show it. */
  get apiKey(): string {
    return /"Authorization: Bearer (\w+)"/.exec(this.output)?.[1] ?? "";
  }

  async post(path: string, body: object): Promise<unknown> {
    const headers = { authorization: `Bearer ${this.apiKey}`, "content-type": "application/json" };
    const response = await fetch(this.url + path, { method: "POST", headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`POST ${path} gave ${response.status}: ${await response.text()}\n${this.output}`);
    return response.json();
  }

  /** Presses Ctrl-C, and gives the exit code. */
  stop(): Promise<number> {
    this.#child.kill("SIGINT");
    return this.#exited;
  }
}
