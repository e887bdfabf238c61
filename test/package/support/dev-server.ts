import { type ChildProcess, spawn } from "node:child_process";
import { join } from "node:path";
import { packageRoot } from "../../../scripts/common.mjs";
import { type Command, exitCode, waitFor } from "../../../scripts/process.ts";
import { freePort } from "../../ports.ts";
import { SET_UP_MS } from "./install.ts";
import { userEnv } from "./shell.ts";

/** A project's `sandloft dev`, or this repository's `npm start`. */
export class DevServer {
  /** All that it has printed. */
  output = "";
  readonly port: number;
  readonly url: string;
  readonly #child: ChildProcess;
  readonly exited: Promise<number>;

  private constructor(dir: string, port: number, [program, ...args]: Command) {
    this.port = port;
    this.url = `http://localhost:${port}`;
    this.#child = spawn(program, [...args, "--port", String(port)], {
      cwd: dir,
      env: userEnv,
      stdio: ["ignore", "pipe", "pipe"],
    });
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text: string) => {
        this.output += text;
      });
    }
    this.exited = exitCode(this.#child);
  }

  static start(dir: string, ...args: string[]): Promise<DevServer> {
    return DevServer.#launch(dir, [join(dir, "node_modules", ".bin", "sandloft"), "dev", ...args]);
  }

  static throughNpm(config: string): Promise<DevServer> {
    return DevServer.#launch(packageRoot, ["npm", "start", "--", "--config", config]);
  }

  static async #launch(dir: string, command: Command): Promise<DevServer> {
    const server = new DevServer(dir, await freePort(), command);
    const isReady = (): boolean => server.output.includes("Ctrl-C stops it");
    await waitFor(() => isReady() || server.#child.exitCode !== null, SET_UP_MS / 2);
    if (isReady()) return server;
    await server.stop("SIGTERM");
    throw new Error(`sandloft dev did not become ready:\n${server.output}`);
  }

  /** As the printed examples show it. */
  get apiKey(): string {
    return /"Authorization: Bearer (\w+)"/.exec(this.output)?.[1] ?? "";
  }

  async post(path: string, body: object): Promise<unknown> {
    return (await this.#send("POST", path, JSON.stringify(body))).json();
  }

  async delete(path: string): Promise<void> {
    await (await this.#send("DELETE", path)).text();
  }

  async #send(method: string, path: string, body?: string): Promise<Response> {
    const headers = { authorization: `Bearer ${this.apiKey}`, "content-type": "application/json" };
    const response = await fetch(this.url + path, { method, headers, body });
    if (response.ok) return response;
    throw new Error(`${method} ${path} gave ${response.status}: ${await response.text()}\n${this.output}`);
  }

  /** Signals the process that was started, and gives the exit code. */
  stop(signal: NodeJS.Signals = "SIGINT"): Promise<number> {
    this.#child.kill(signal);
    return this.exited;
  }
}
