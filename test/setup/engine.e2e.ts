// The sandbox image, and the private engine's network, in real containers.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { Daemon } from "../../scripts/engine/daemon.ts";
import { readHead } from "../../scripts/sidecar/sockets.ts";

const image = process.env.SANDLOFT_TEST_IMAGE as string;
const sidecarImage = process.env.MINIFLARE_CONTAINER_EGRESS_IMAGE as string;

async function docker(...args: string[]): Promise<string> {
  return (await promisify(execFile)("docker", args)).stdout.trim();
}

function shell(network: string, script: string): Promise<string> {
  return docker("run", "--rm", `--network=${network}`, "--entrypoint=bash", image, "-lc", script);
}

describe("the image", { timeout: 60_000 }, () => {
  test("is under 1.6 GB", async () => {
    expect(Number(await docker("image", "inspect", "--format={{.Size}}", image))).toBeLessThan(1.6e9);
  });

  test("has every promised program on a login shell's PATH", async () => {
    const programs =
      "python python3 pip ipython node npm npx bun bunx git gcc g++ make pkg-config vim nano htop ps less " +
      "curl wget jq ping dig netstat zip unzip tar gzip zstd sqlite3 apt-get sandloft-agent";
    expect(await shell("none", `for name in ${programs}; do hash $name || echo $name; done`)).toBe("");
  });

  test("plots with Python 3.11, compiles C++, and keeps Debian's own tools in front", async () => {
    const script = `set -e
      python -c 'import sys, pandas; pandas.Series([1]).plot().figure.savefig("a.png"); print(sys.version[:4])'
      echo 'int main() {}' | g++ -x c++ - && ./a.out
      command -v openssl tput`;
    expect((await shell("none", script)).split("\n")).toEqual(["3.11", "/usr/bin/openssl", "/usr/bin/tput"]);
  });
});

describe.runIf(process.env.SANDLOFT_TEST_HOST)("the private engine", { timeout: 60_000 }, () => {
  /** Starts a sidecar as workerd does, with the internet on, and a workerd that answers each tunnel with its target. */
  async function startSidecar() {
    const [{ Subnet, Gateway }] = JSON.parse(await docker("network", "inspect", "-f={{json .IPAM.Config}}", "bridge"));
    const workerd = createServer(async (socket) => {
      const target = (await readHead(socket.on("error", () => {}))).split(" ")[1];
      socket.resume().end(`HTTP/1.1 202 Accepted\r\n\r\nHTTP/1.0 200 OK\r\n\r\n${target}`);
    }).listen(0, Gateway);
    onTestFinished(() => void workerd.close());
    await once(workerd, "listening");
    const { port } = workerd.address() as AddressInfo;

    const id = await docker(
      ...["run", "--detach", "--cap-add=NET_ADMIN", "--publish=39001", "--add-host=host.docker.internal:host-gateway"],
      ...[sidecarImage, "--http-ingress-address", "0.0.0.0:39001", "--docker-gateway-cidr", Subnet],
    );
    onTestFinished(async () => void (await docker("rm", "--force", id)));
    const url = `http://${await docker("port", id, "39001")}/egress`;
    const body = JSON.stringify({ port, internet: { enabled: true } });
    await expect.poll(async () => (await fetch(url, { method: "PUT", body })).status, { timeout: 10_000 }).toBe(204);
    const address = await docker("inspect", "--format={{.NetworkSettings.IPAddress}}", id);
    return { network: `container:${id}`, address, workerd: `${Gateway}:${port}` };
  }

  test("runs tests in a network with no route out", async () => {
    expect((await promisify(execFile)("ip", ["route", "show", "default"])).stdout).toBe("");
  });

  test("sends a connection to any name and port to workerd", async () => {
    const { network } = await startSidecar();
    expect(await shell(network, "curl -sS --max-time 10 db.test:5432")).toBe("db.test:5432");
  });

  test("keeps a sandbox from its neighbour, its neighbour's way out and its own sidecar's controls", async () => {
    const [mine, neighbour] = await Promise.all([startSidecar(), startSidecar()]);
    const targets = [`${neighbour.address}:39001/ca`, neighbour.workerd, "localhost:39001/ca", "control.test"];
    const script = `for url in ${targets.join(" ")}; do curl -so /dev/null -m 10 $url && echo $url; done; true`;
    expect(await shell(mine.network, script)).toBe("control.test");
  });

  test("starts again after it was killed or frozen, and ends the containers that it had", async () => {
    const daemon = new Daemon(`killed-${process.pid}`);
    onTestFinished(() => daemon.stop().then(() => rmSync(daemon.dir, { recursive: true })));
    const own = (...args: string[]) => docker("--host", `unix://${daemon.socket}`, ...args);
    const parentOf = (pid: string) => /^PPid:\t(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
    await daemon.start({ sealed: true });
    const tiny = `tar -ch /bin/sleep $(ldd /bin/sleep | grep -o '/[^ ]*') | docker --host "$0" import - tiny`;
    await promisify(execFile)("sh", ["-c", tiny, `unix://${daemon.socket}`]);

    for (const signal of ["SIGKILL", "SIGSTOP"]) {
      const id = await own("run", "--detach", "--network=none", "tiny", "/bin/sleep", "999");
      const pid = await own("inspect", "--format={{.State.Pid}}", id);
      const engine = ["docker.pid", "exec/containerd/containerd.pid"].map((name) =>
        readFileSync(`/run/${daemon.id}/${name}`, "utf8"),
      );
      // A shim that does not answer is what holds up the next containerd.
      process.kill(Number(parentOf(pid)), "SIGSTOP");
      for (const each of engine) process.kill(Number(each), signal);
      await daemon.start({ sealed: true });
      expect(await own("inspect", "--format={{.State.Running}}", id)).toBe("false");
      await expect.poll(() => existsSync(`/proc/${pid}/exe`)).toBe(false);
    }
  });
});
