// What a container finds around it on Cloudflare, as changes to the JSON that creates one.
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { GiB } from "../../src/protocol/limits.ts";
import { INSTANCES } from "../../src/protocol/usage.ts";
import { SIZE_VARIABLE } from "../../src/protocol/wire.ts";
import { CA_BUNDLE, CA_VARIABLES } from "../engine/stand-ins.ts";
import type { ContainerSpec } from "./engine-api.ts";

export type ImageConfig = Pick<ContainerSpec, "Env" | "Entrypoint" | "Cmd">;

/** Root's capabilities, less those that act on the whole machine at once: its clock, kernel, devices and network. */
const CAPABILITIES = {
  LINUX_IMMUTABLE: 9n,
  IPC_LOCK: 14n,
  SYS_PTRACE: 19n,
  SYS_ADMIN: 21n,
  SYS_NICE: 23n,
  SYS_RESOURCE: 24n,
};
/** As many as Linux allows a machine for each GiB of its memory. */
const PROCESSES_PER_GIB = 8192;

/** A snapshot keeps its container's entrypoint and not its mounts, so the entrypoint acts only where it finds this one. */
const MARK = "/dev/.deployed";

/** A datagram socket that is connected to itself takes any amount of output, with no process to read it. */
const BEFORE_ENTRYPOINT = `use Socket;
chomp(my $name = do { local @ARGV = "/proc/sys/kernel/hostname"; <> });
if (open my $hosts, "+<", "/etc/hosts") {
  my @kept = grep { index($_, $name) < 0 } <$hosts>;
  seek $hosts, 0, 0; print $hosts @kept; truncate $hosts, tell $hosts; close $hosts;
}
socket my $out, PF_INET, SOCK_DGRAM, 0;
bind $out, sockaddr_in(0, INADDR_LOOPBACK);
connect $out, getsockname $out;
open STDOUT, ">&", $out;
exec { $ARGV[0] } @ARGV or die "$ARGV[0]: $!\\n"`;

const WRAPPER = [
  "/bin/sh",
  "-c",
  `[ -d ${MARK} ] && command -v perl >/dev/null && exec perl -e "$0" -- "$@"; exec "$@"`,
  BEFORE_ENTRYPOINT,
];

/** The sandbox takes its host name and its network from the sidecar. */
export function imposeOnSidecar(spec: ContainerSpec, name: string, privileged: boolean): void {
  // Only root's capabilities let the agent change a name, so without them it gets the longest that programs accept.
  spec.Hostname = createHash("sha256")
    .update(name)
    .digest("hex")
    .slice(0, privileged ? 64 : 63);
  spec.Env = [...(spec.Env ?? []), "ANSWER_IPV6=1"];
  spec.HostConfig.Sysctls = { "net.ipv6.conf.lo.disable_ipv6": "0" };
}

export function imposeOnGuest(spec: ContainerSpec, image: ImageConfig, onStandIn: boolean): void {
  const entrypoint = spec.Entrypoint ?? image.Entrypoint ?? [];
  spec.Cmd ??= spec.Entrypoint ? [] : image.Cmd;
  spec.Entrypoint = entrypoint[3] === BEFORE_ENTRYPOINT ? entrypoint : [...WRAPPER, ...entrypoint];
  const isPreset = (name: string): boolean =>
    image.Env?.includes(`${name}=${CA_BUNDLE}`) === true && !spec.Env?.some((each) => each.startsWith(`${name}=`));
  // A name with no value takes the variable away.
  if (onStandIn) spec.Env = [...(spec.Env ?? []), ...CA_VARIABLES.filter(isPreset)];
  Object.assign(spec.HostConfig, { IpcMode: "none", Tmpfs: { [MARK]: "ro" }, RestartPolicy: { Name: "no" } });
}

/** With these, code in the sandbox can reach this machine. */
export function grantRoot({ HostConfig: host }: ContainerSpec): void {
  // Elsewhere the engine is in a machine of its own. On Linux it may be in a container, with no more than this process has.
  const isLinux = process.platform === "linux";
  const bounds = isLinux
    ? BigInt(`0x${/^CapBnd:\s*(\w+)/m.exec(readFileSync("/proc/self/status", "latin1"))?.[1]}`)
    : -1n;
  const CapAdd = Object.entries(CAPABILITIES).flatMap(([name, bit]) => ((bounds >> bit) & 1n ? name : []));
  const hasFuse = !isLinux || existsSync("/dev/fuse");
  const fuse = { PathOnHost: "/dev/fuse", PathInContainer: "/dev/fuse", CgroupPermissions: "rwm" };
  Object.assign(host, { CapAdd, Devices: hasFuse ? [fuse] : [], SecurityOpt: ["apparmor=unconfined"] });
}

export function imposeSize({ Env = [], HostConfig: host }: ContainerSpec): void {
  const size = Object.entries(INSTANCES).find(([name]) => Env.includes(`${SIZE_VARIABLE}=${name}`))?.[1];
  if (!size) return;
  const bytes = size.memoryGiB * GiB;
  Object.assign(host, {
    Memory: bytes,
    MemorySwap: bytes,
    NanoCpus: Math.min(size.vcpu, availableParallelism()) * 1e9,
    PidsLimit: size.memoryGiB * PROCESSES_PER_GIB,
  });
}
