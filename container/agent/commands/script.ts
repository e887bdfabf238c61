// Bash text that the agent writes or reads. Users' text enters it only through `quote`.
import type { Env } from "../../../src/protocol/fields.ts";
import type { MemoryFile } from "../linux/descriptors.ts";

/** Nothing is special between single quotes, so this gives back exactly `text`. */
export function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

export function envScript(env: Env): string {
  return Object.entries(env)
    .map(([name, value]) =>
      value === null ? `\\builtin unset -v ${name}\n` : `\\builtin export ${name}=${quote(value)}\n`,
    )
    .join("");
}

/** Bash keeps a `-c` command in this variable, so a command that lists variables sees nothing new. */
export const COMMAND_VARIABLE = "BASH_EXECUTION_STRING";

/** Puts `command` in `file`, and gives the line that reads it into that variable. Quoted, it could take bash minutes. */
export function loadCommand(file: MemoryFile, command: string): string {
  return `\\builtin mapfile -d '' ${COMMAND_VARIABLE} <${file.write(Buffer.from(`${command}\0`)).path}\n`;
}

/**
 * Commands that write a shell's status and state to `file`, as NUL-ended fields, after sourcing `undo`.
 * They are all builtins, so they start no process and need no PATH.
 */
export function dumpScript(file: string, undo: string): string {
  const end = "\\builtin printf '\\0' >&9";
  const steps = [
    `\\builtin printf '%s\\0' "$?" >&9`,
    `\\builtin . ${undo}`,
    `\\builtin unset -v ${COMMAND_VARIABLE}`,
    `\\builtin printf '%s\\0' "\${PWD-}" "\${SHELLOPTS-}" "\${BASHOPTS-}" >&9`,
    ...["umask", "trap -p", "declare -p", "declare -f", "alias -p"].map((what) => `\\builtin ${what} >&9; ${end}`),
  ];
  return `{ ${steps.join("; ")}; } 9>|${file}`;
}

/** Variables that bash makes by itself, and that would be wrong or refused in another shell. */
const OWN_VARIABLES =
  /^declare -\S+ (BASH(?!_ENV|_XTRACEFD)(_\w+|OPTS|PID)?|COMP_WORDBREAKS|DIRSTACK|EPOCH\w+|E?UID|FUNCNAME|GROUPS|HISTCMD|LINENO|PIPESTATUS|PPID|PWD|S?RANDOM|SECONDS|SHELLOPTS|SHLVL|TMOUT|_)(=.*)?\n/gm;

/** What a shell would need to become the one that was dumped. Its text is bytes, one to a character. */
export class ShellState {
  private constructor(private readonly fields: string[]) {}

  /** Nothing for a dump that was cut short. */
  static parse(dump: Buffer): ShellState | undefined {
    const fields = dump.toString("latin1").split("\0");
    return fields.length === 10 ? new ShellState(fields) : undefined;
  }

  get status(): number {
    return Number(this.fields[0]);
  }

  get cwd(): string {
    return Buffer.from(this.fields[1] as string, "latin1").toString();
  }

  /** The shell's traps, as `trap -p` prints them. */
  get traps(): string {
    return this.fields[5] as string;
  }

  /** Traps are left out, as they are in a subshell. */
  script(keepErrexit: boolean): Buffer {
    const [, cwd = "", options = "", shopts = "", umask, , variables = "", functions, aliases] = this.fields;
    const unwanted = ["noexec", "onecmd", "verbose", ...(keepErrexit ? [] : ["errexit"])];
    const wanted = options.split(":").filter((option) => option && !unwanted.includes(option));
    const lines = [
      `builtin cd -- ${quote(cwd)}`,
      `builtin umask ${umask}`,
      // Functions may need extglob to be parsed.
      `builtin shopt -s ${shopts.replaceAll(":", " ")}`,
      variables.replace(OWN_VARIABLES, ""),
      functions,
      aliases?.replace(/^alias /gm, "\\builtin alias "),
      // Last, so that `set -x` and `set -e` do not act on the lines above.
      `\\builtin set ${wanted.map((option) => `-o ${option}`).join(" ") || "+e"}`,
    ];
    return Buffer.from(`${lines.join("\n")}\n`, "latin1");
  }
}
