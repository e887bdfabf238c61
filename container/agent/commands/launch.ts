import { existsSync, fchownSync, writeSync } from "node:fs";
import type { Subprocess } from "bun";
import { LIMITS } from "../../../src/protocol/limits.ts";

import { BASH, requireDirectory, resolvePath, type Variables, withEnv, workspace } from "../environment.ts";
import { DEV_NULL, MemoryFile } from "../linux/descriptors.ts";
import { codeOf } from "../linux/libc.ts";
import type { Mark } from "../linux/marks.ts";
import { exitCodeOf, spawnMarked } from "../linux/spawn.ts";
import { resolveFor, type User, userNamed } from "../users.ts";
import type { Launcher, Program } from "./job.ts";
import { COMMAND_VARIABLE, envScript, loadCommand, quote } from "./script.ts";

/** Where a new process begins: a directory and variables, and for a session a script that brings its state. */
export interface Origin {
  cwd: string;
  variables: Variables;
  script?: Buffer;
}

type SpawnOptions = Parameters<typeof spawnMarked>[2];

function isTooLong(command: string): boolean {
  return Buffer.byteLength(command) > LIMITS.argumentBytes;
}

/** Starts bash, which first reads `script`. BASH_ENV carries it, so that no argument limit applies. */
function spawnAfterScript(
  script: Buffer,
  { argv, command = "" }: Program,
  mark: Mark,
  options: SpawnOptions,
): Subprocess {
  const inner = new MemoryFile().write(script);
  const long = isTooLong(command) ? new MemoryFile() : undefined;
  const before = envScript({ BASH_ENV: options.env?.BASH_ENV ?? null }) + (long ? loadCommand(long, command) : "");
  const outer = new MemoryFile().write(Buffer.from(`${before}{ . ${inner.path}; } >/dev/null 2>&1\n`));
  const args = argv
    ? ["-c", '{ set +x; } 2>&-; exec -- "$@"', "bash", ...argv]
    : ["-c", "--", long ? `eval -- "$${COMMAND_VARIABLE}"` : command];
  const close = (): void => {
    for (const file of [inner, outer, long]) file?.close();
  };
  try {
    const child = spawnMarked([BASH, "--norc", ...args], mark, {
      ...options,
      argv0: "bash",
      env: { ...options.env, BASH_ENV: outer.path },
    });
    void child.exited.finally(close);
    return child;
  } catch (error) {
    close();
    throw error;
  }
}

function spawnAs(
  user: User,
  { command = "", argv, cwd = ".", env }: Program,
  origin: Origin,
  mark: Mark,
  io: SpawnOptions,
): Subprocess {
  const { name, uid, gid, home } = user;
  // Otherwise it could write to its pipes, but not open them again as /dev/stderr.
  for (const fd of io.stdio ?? []) if (typeof fd === "number" && fd !== DEV_NULL) fchownSync(fd, uid, gid);
  const becoming = uid === 0 ? [] : ["/usr/bin/setpriv", `--reuid=${uid}`, `--regid=${gid}`, "--init-groups", "--"];
  const program = {
    argv: [...becoming, ...(argv ?? [BASH, "--norc", "-c", "--", command])],
    cwd: resolveFor(user, cwd),
    env: { HOME: home, USER: name, LOGNAME: name, ...env },
  };
  return spawnProgram(program, origin, mark, io);
}

/** Starts `program` in a process of its own, which sees the origin's state and cannot change it. */
export function spawnProgram(program: Program, origin: Origin, mark: Mark, io: SpawnOptions): Subprocess {
  if (program.user !== undefined) return spawnAs(userNamed(program.user), program, origin, mark, io);
  const { command = "", argv, env = {} } = program;
  const home = workspace();
  const wanted = program.cwd && requireDirectory(resolvePath(origin.cwd, program.cwd, withEnv(origin.variables, env)));
  const cwd = wanted || (existsSync(origin.cwd) ? origin.cwd : home);
  const options = { ...io, cwd, env: { ...withEnv(origin.variables, env), PWD: cwd } };

  if (!origin.script && !isTooLong(command)) {
    if (argv) return spawnMarked(argv, mark, options);
    return spawnMarked([BASH, "--norc", "-c", "--", command], mark, { ...options, argv0: "bash" });
  }
  const script = Buffer.concat([
    origin.script ?? Buffer.alloc(0),
    Buffer.from(`${envScript(env)}${wanted ? `\\builtin cd -- ${quote(wanted)}\n` : ""}`),
  ]);
  return spawnAfterScript(script, program, mark, options);
}

/** What a shell says and returns when a program cannot be run. */
const CANNOT_RUN: Record<string, [exitCode: number, reason: string]> = {
  ENOENT: [127, "command not found"],
  ENOTDIR: [127, "command not found"],
  EACCES: [126, "Permission denied"],
  EISDIR: [126, "Is a directory"],
  ENOEXEC: [126, "cannot execute: Exec format error"],
  ENAMETOOLONG: [126, "File name too long"],
  E2BIG: [126, "Argument list too long"],
  EAGAIN: [126, "cannot start: too many processes"],
  ENOMEM: [126, "cannot start: out of memory"],
};

/** Ends a command that could not begin as a shell would have it end. Any other error is thrown again. */
export function failedStart(
  { argv }: Program,
  error: unknown,
  say: (message: string) => void,
): Awaited<ReturnType<Launcher>> {
  const failure = argv?.[0] === "" ? CANNOT_RUN.ENOENT : CANNOT_RUN[codeOf(error) ?? ""];
  if (!failure) throw error;
  say(`${(argv?.[0] ?? "bash").slice(0, 1024)}: ${failure[1]}\n`);
  return { pid: 0, ended: Promise.resolve({ exitCode: failure[0] }) };
}

export function ownProcess(program: Program, origin: Origin): Launcher {
  return (mark, fds) => {
    try {
      const child = spawnProgram(program, origin, mark, { stdio: fds });
      const cpuMs = (): number => Math.round(Number(child.resourceUsage()?.cpuTime.total ?? 0) / 100) / 10;
      return { pid: child.pid, ended: exitCodeOf(child).then((exitCode) => ({ exitCode, cpuMs: cpuMs() })) };
    } catch (error) {
      return failedStart(program, error, (message) => writeSync(fds[2], message));
    }
  };
}
