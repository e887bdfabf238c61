// Which files processes could write to without opening them again.
//
// Under Docker's default capabilities root may not read another user's descriptors or mappings, but it may become
// that user. A helper does so: if the agent changed its own IDs, even for a moment, the kernel would close
// /proc/<agent>/fd, through which commands reach their pipes.
import { constants, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { codeOf } from "./libc.ts";
import { status } from "./paths.ts";
import { readProc, unescaped } from "./proc.ts";

export interface OpenFile {
  /** A byte string. */
  path: string;
  /** 0 if the kernel does not say. */
  inode: number;
  /** `mappable` is open for reading and writing. A shared mapping counts even while it is read-only: its pages stay dirty. */
  access: "write" | "mappable" | "mapped";
  writes: "anywhere" | "end" | "nothing";
}

/** A process that changed its IDs without an exec, or made itself undumpable, is hidden even from its own user. */
export type OpenFiles = { files: OpenFile[] } | { hiddenAs: number };

const HELPER_MS = 2000;
const HELPER = `find $1 -type l -lname '/*' -printf '%p\\0%l\\0'; printf '\\0\\0'
exec grep -aHsE '^(flags|ino):|^[^ ]+ r..s |\\[stack]$' $2`;
/** These hide, as all that change their IDs do, but they only start a program or wait for one. */
const LAUNCHERS = ["sudo\n", "su\n", "runuser\n", "setpriv\n"];

function mappings(maps: string): OpenFile[] {
  return Array.from(maps.matchAll(/^\S+ r(.).s \S+ \S+ (\d+) +(\/.*)$/gm), ([, writable, inode, path = ""]) => ({
    path: unescaped(path),
    inode: Number(inode),
    access: "mapped",
    writes: writable === "w" ? "anywhere" : "nothing",
  }));
}

function descriptor(path: string, info: string): OpenFile[] {
  const flags = Number.parseInt(/^flags:\s+(\d+)/m.exec(info)?.[1] ?? "0", 8);
  if (!(flags & (constants.O_WRONLY | constants.O_RDWR))) return [];
  const inode = Number(/^ino:\s+(\d+)/m.exec(info)?.[1] ?? 0);
  return [
    {
      path,
      inode,
      access: flags & constants.O_RDWR ? "mappable" : "write",
      writes: flags & constants.O_APPEND ? "end" : "anywhere",
    },
  ];
}

/** Nothing if it is another user's. Descriptors come first, since a file is mapped before it is closed. */
function readDirectly(pid: number): OpenFiles | undefined {
  try {
    const files = readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
      try {
        const path = readlinkSync(`/proc/${pid}/fd/${fd}`, "latin1");
        return /^\/(?!dev\/(null|pts|tty))/.test(path) ? descriptor(path, readProc(`${pid}/fdinfo/${fd}`)) : [];
      } catch (error) {
        if (codeOf(error) === "ENOENT") return [];
        throw error;
      }
    });
    return { files: files.concat(mappings(readFileSync(`/proc/${pid}/maps`, "latin1"))) };
  } catch (error) {
    return codeOf(error) === "EACCES" || codeOf(error) === "EPERM" ? undefined : { files: [] };
  }
}

function runHelper(uid: number, gid: number, pids: number[]): string {
  const folders = pids.map((pid) => `/proc/${pid}/fd`).join(" ");
  const texts = pids.map((pid) => `/proc/${pid}/fdinfo/* /proc/${pid}/maps`).join(" ");
  const become = ["/usr/bin/setpriv", `--reuid=${uid}`, `--regid=${gid}`, "--clear-groups"];
  try {
    const { stdout } = Bun.spawnSync([...become, "/bin/sh", "-c", HELPER, "sh", folders, texts], {
      cwd: "/",
      env: { PATH: "/usr/bin:/bin" },
      stderr: "ignore",
      timeout: HELPER_MS,
      killSignal: "SIGKILL",
    });
    return stdout.toString("latin1");
  } catch {
    // The image lacks setpriv, so these processes stay hidden.
    return "";
  }
}

function* readAs(uid: number, gid: number, pids: number[]): Generator<[number, OpenFiles]> {
  const [links = "", lines = ""] = runHelper(uid, gid, pids).split(/\0{2,}/);
  const texts = new Map<string, string>();
  for (const [, file = "", line] of lines.matchAll(/^([^:\n]+):(.*)$/gm)) {
    texts.set(file, `${texts.get(file) ?? ""}${line}\n`);
  }
  const descriptors = new Map(pids.map((pid) => [pid, [] as OpenFile[]]));
  for (const [, pid, fd, path = ""] of links.matchAll(/\/proc\/(\d+)\/fd\/(\d+)\0([^\0]*)/g)) {
    descriptors.get(Number(pid))?.push(...descriptor(path, texts.get(`/proc/${pid}/fdinfo/${fd}`) ?? ""));
  }
  for (const [pid, files] of descriptors) {
    const maps = texts.get(`/proc/${pid}/maps`);
    const hasMemory = (): boolean => /^[1-9]/.test(readProc(`${pid}/statm`));
    yield [pid, maps === undefined && hasMemory() ? { hiddenAs: uid } : { files: files.concat(mappings(maps ?? "")) }];
  }
}

export function openFilesOf(pids: number[]): Map<number, OpenFiles> {
  const found = new Map<number, OpenFiles>();
  const others = new Map<string, { uid: number; gid: number; pids: number[] }>();
  for (const pid of pids) {
    const direct = readDirectly(pid);
    const owner = direct || LAUNCHERS.includes(readProc(`${pid}/comm`)) ? undefined : status(`/proc/${pid}`);
    found.set(pid, direct ?? { files: [] });
    if (!owner) continue;
    const group = others.get(`${owner.uid}:${owner.gid}`) ?? { uid: owner.uid, gid: owner.gid, pids: [] };
    others.set(`${owner.uid}:${owner.gid}`, group);
    group.pids.push(pid);
  }
  for (const { uid, gid, pids } of others.values()) for (const each of readAs(uid, gid, pids)) found.set(...each);
  return found;
}
