// As much of Docker's HTTP API as the profile uses.
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { capture, type Env } from "../process.ts";

export interface ContainerSpec {
  Image: string;
  Hostname?: string;
  Env?: string[];
  Entrypoint?: string[] | null;
  Cmd?: string[] | null;
  HostConfig: Record<string, unknown>;
}

export interface Answer {
  status: number;
  body: Buffer;
}

export class EngineApi {
  readonly socketPath: string;

  private constructor(socketPath: string) {
    this.socketPath = socketPath;
  }

  /** The engine that wrangler would use in this environment. */
  static async of(env: Env): Promise<EngineApi> {
    const inspect = ["docker", "context", "inspect", "--format={{.Endpoints.docker.Host}}"] as const;
    const host = env.WRANGLER_DOCKER_HOST ?? (await capture([...inspect], { env }));
    return new EngineApi(host.trim().replace(/^unix:(\/\/)?/, ""));
  }

  async send(method: string, path: string, json?: unknown, signal?: AbortSignal): Promise<Answer> {
    const headers = { "content-type": "application/json" };
    const call = request({ socketPath: this.socketPath, method, path, headers, signal, agent: false });
    const [reply] = (await once(call.end(JSON.stringify(json)), "response")) as [IncomingMessage];
    return { status: reply.statusCode ?? 500, body: await buffer(reply) };
  }

  /** Nothing if there is no such thing. */
  async inspect<T>(kind: "containers" | "images", name: string): Promise<T | undefined> {
    const { status, body } = await this.send("GET", `/${kind}/${name}/json`);
    return status === 200 ? JSON.parse(body.toString()) : undefined;
  }
}
