// SeaweedFS, a real S3 server that checks signatures, on loopback.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { AwsClient } from "aws4fetch";
import { freePort } from "../ports.ts";
import { until } from "./client.ts";

export const credentials = { accessKeyId: "the-access-key", secretAccessKey: "the-secret-of-the-bucket" };

export async function startS3(bucket) {
  const dir = mkdtempSync(join(tmpdir(), "sandloft-s3-"));
  const keys = [{ accessKey: credentials.accessKeyId, secretKey: credentials.secretAccessKey }];
  const identity = { name: "test", credentials: keys, actions: ["Admin", "Read", "Write", "List"] };
  writeFileSync(join(dir, "s3.json"), JSON.stringify({ identities: [identity] }));
  const ports = {};
  for (const part of ["master", "volume", "filer", "s3"])
    for (const name of [`${part}.port`, `${part}.port.grpc`]) ports[name] = await freePort();
  const options = {
    ...ports,
    dir,
    ip: "127.0.0.1",
    "ip.bind": "127.0.0.1",
    s3: true,
    "s3.config": join(dir, "s3.json"),
    "s3.port.iceberg": 0,
    "master.volumeSizeLimitMB": 256,
    "volume.max": 20,
    "volume.minFreeSpace": "100MiB",
    "master.telemetry": false,
  };
  const args = Object.entries(options).map(([name, value]) => `-${name}=${value}`);
  const child = spawn(process.env.SANDLOFT_TEST_WEED, ["server", ...args], { cwd: dir, stdio: "ignore" });
  const exited = once(child, "exit");
  const stop = async () => {
    child.kill("SIGKILL");
    await exited;
    rmSync(dir, { recursive: true, force: true });
  };
  const endpoint = `http://127.0.0.1:${ports["s3.port"]}`;
  const client = new AwsClient({ ...credentials, service: "s3", retries: 0 });
  const send = (method, key, body) =>
    client.fetch(`${endpoint}/${bucket}/${key.split("/").map(encodeURIComponent).join("/")}`, { method, body });
  const works = async () => (await send("PUT", "")) && (await send("PUT", "outside", "not for the sandbox")).ok;
  await until(() => works().catch(() => false), 100_000).catch((error) => stop().then(() => Promise.reject(error)));
  return {
    endpoint,
    stop,
    put: (key, body) => send("PUT", key, body),
    delete: (key) => send("DELETE", key),
    get: (key) => send("GET", key).then((reply) => (reply.ok ? reply.text() : undefined)),
  };
}
