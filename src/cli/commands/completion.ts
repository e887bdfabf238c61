import { Argument, type Command } from "commander";
import { Sandloft } from "../../sdk/client.ts";
import { findTarget } from "../connection.ts";
import type { Host } from "../host.ts";

const PATIENCE_MS = 2000;

/** Each asks `sandloft __complete` with the words before the cursor, and offers files where that says nothing. */
const SCRIPTS: Record<string, string> = {
  bash: `_sandloft() {
  local words; read -ra words <<<"\${COMP_LINE:0:COMP_POINT}x"
  mapfile -t COMPREPLY < <(sandloft __complete "\${words[@]:1:\${#words[@]}-2}" "\${words[-1]%x}")
}
complete -o default -F _sandloft sandloft`,
  zsh: `_sandloft() {
  local -a found; found=(\${(f)"$(sandloft __complete "\${(@)words[2,CURRENT]}")"})
  if (( $#found )); then compadd -a found; else _files; fi
}
(( $+functions[compdef] )) || { autoload -U compinit; compinit; }
compdef _sandloft sandloft`,
  fish: `complete -c sandloft -a '(sandloft __complete (commandline -opc)[2..] "$(commandline -ct)")'`,
};

async function sandboxIds(host: Host, search: string): Promise<string[]> {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const client = new Sandloft({
    ...findTarget(host),
    retries: 0,
    fetch: (url, init) => fetch(url, { ...init, signal }),
  });
  return (await client.api.call("listSandboxes", { own: true, search, limit: 1000 })).sandboxes.map(({ id }) => id);
}

async function candidates(
  host: Host,
  command: Command,
  words: string[],
  begun: string,
  given = 0,
): Promise<readonly string[]> {
  const [word, ...rest] = words;
  const help = command.createHelp();
  if (word === undefined) {
    if (begun.startsWith("-")) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
    if (command.commands.length > 0) return help.visibleCommands(command).map((each) => each.name());
    const last = command.registeredArguments.at(-1);
    const argument = command.registeredArguments[given] ?? (last?.variadic ? last : undefined);
    const isNew = command.name() === "create" && !argument?.required;
    const isSandbox = argument?.name() === "id" && !isNew;
    return isSandbox ? sandboxIds(host, begun).catch(() => []) : (argument?.argChoices ?? []);
  }
  const inner = command.commands.find((each) => each.name() === word);
  if (inner) return candidates(host, inner, rest, begun);
  const option = command.options.find(({ long, short }) => word === long || word === short);
  if (option?.required && rest.length === 0) return option.argChoices ?? [];
  return candidates(host, command, option?.required ? rest.slice(1) : rest, begun, given + (option ? 0 : 1));
}

export function addCompletion(program: Command, host: Host): void {
  program
    .command("completion")
    .description("print a script that has your shell complete commands, options and IDs")
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .addHelpText("after", '\nExample, for ~/.bashrc:\n  eval "$(sandloft completion bash)"')
    .action((shell: string) => console.log(SCRIPTS[shell]));

  program
    .command("__complete", { hidden: true })
    .helpOption(false)
    .allowUnknownOption()
    .argument("[words...]")
    .action(async (words: string[]) => {
      const begun = words.pop() ?? "";
      for (const each of await candidates(host, program, words, begun)) if (each.startsWith(begun)) console.log(each);
    });
}
