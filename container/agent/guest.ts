// Cloudflare's guest differs from what programs expect of a Linux machine. Each mend does nothing where it is not needed.
import { appendFileSync, chmodSync, mkdirSync, readFileSync, statfsSync, writeFileSync } from "node:fs";
import { hostname, networkInterfaces } from "node:os";
import { messageOf } from "../../src/protocol/errors.ts";
import { checked, libc } from "./linux/libc.ts";

/** The longest label of a DNS name. Python refuses a longer one, so its `http.server` dies at start. */
const LONGEST_NAME = 63;
/** The same in every container, since programs such as Chromium keep it in their lock files. */
const SHORT_NAME = "sandbox";
const HOSTS = "/etc/hosts";
const OUR_LINE = "# sandloft";
const SHM = "/dev/shm";
const [MS_NOSUID, MS_NODEV] = [2, 4];

const text = (value: string): Buffer => Buffer.from(`${value}\0`);

function shortenHostname(): void {
  if (hostname().length <= LONGEST_NAME) return;
  checked(libc.sethostname(text(SHORT_NAME), SHORT_NAME.length), "sethostname");
}

/** Otherwise sudo, Java and Python each ask DNS for the machine's own name, and wait. */
function listHostname(): void {
  appendFileSync(HOSTS, "");
  // A snapshot, or a kept /etc, brings the line of an earlier container.
  const lines = readFileSync(HOSTS, "utf8")
    .split("\n")
    .filter((line) => line !== "" && !line.endsWith(OUR_LINE));
  const lists = (name: string): boolean => lines.some((line) => line.split(/\s+/).includes(name));
  const outward = Object.values(networkInterfaces())
    .flat()
    .find((each) => each?.family === "IPv4" && !each.internal);
  const wanted = Object.entries({ localhost: "127.0.0.1", [hostname()]: outward?.address ?? "127.0.0.1" });
  const added = wanted.flatMap(([name, address]) => (lists(name) ? [] : `${address} ${name} ${OUR_LINE}`));
  if (added.length > 0) writeFileSync(HOSTS, [...lines, ...added, ""].join("\n"));
}

/** Python's `multiprocessing`, Postgres and Chromium all need it. */
function provideSharedMemory(): void {
  if (mkdirSync(SHM, { recursive: true }) === undefined && statfsSync(SHM).blocks > 0) return;
  chmodSync(SHM, 0o1777);
  // Without the right to mount, a directory of /dev serves, in as much room as that has.
  libc.mount(text("shm"), text(SHM), text("tmpfs"), MS_NOSUID | MS_NODEV, text("mode=1777"));
}

function attempt(mend: () => void): void {
  try {
    mend();
  } catch (error) {
    console.error(`The agent could not ${mend.name}: ${messageOf(error)}`);
  }
}

/** Call it once the files are back, since /etc may be among them, and before any program runs. */
export function mendGuest(): void {
  for (const mend of [shortenHostname, listHostname, provideSharedMemory]) attempt(mend);
}
