// Turns a single-stage Dockerfile into a recipe. What a recipe cannot do is refused by its line.

import { posix } from "node:path";
import { DockerfileParser, type Instruction, ModifiableInstruction, type PropertyInstruction } from "dockerfile-ast";
import { z } from "zod";
import { exposablePort } from "../../protocol/control.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { Env } from "../../protocol/fields.ts";
import type { Recipe, Step } from "../../protocol/recipe.ts";
import type { ServiceSpec } from "../../protocol/services.ts";
import { AGENT_PORT, WORKSPACE } from "../../protocol/wire.ts";
import { CliError } from "../errors.ts";
import { plain } from "../print.ts";
import type { BuildContext } from "./context.ts";
import { expandWord, shellQuoted, textOf, type Variables } from "./words.ts";

const REFUSED: Record<string, string> = {
  ADD: "Use COPY, or fetch and unpack with RUN",
  VOLUME: 'Attach one with the setting "volumes"',
};

/** Docker gives these to an ARG of the same name. */
const PLATFORM = { PLATFORM: "linux/amd64", OS: "linux", ARCH: "amd64", VARIANT: "" };
const PRESET = new Map(
  ["TARGET", "BUILD"].flatMap((side) => Object.entries(PLATFORM).map(([name, value]) => [side + name, value] as const)),
);

export interface Read {
  /** What FROM names. */
  base: string;
  recipe: Pick<Recipe, "steps" | "services">;
  /** Where the result differs from Docker's. */
  notes: string[];
}

function flagsOf(instruction: Instruction, ...allowed: string[]): Record<string, string> {
  const flags = instruction instanceof ModifiableInstruction ? instruction.getFlags() : [];
  const refused = flags.find((flag) => !allowed.includes(flag.getName()));
  if (refused) throw new Error(`--${refused.getName()} is not supported`);
  return Object.fromEntries(flags.map((flag) => [flag.getName(), flag.getValue() ?? ""]));
}

/** The words of the JSON form. Nothing for the shell form. */
function listOf(text: string): string[] | undefined {
  try {
    return z.array(z.string()).parse(JSON.parse(text.replace(/^(--\S+\s+)*/, "")));
  } catch {
    return undefined;
  }
}

function hasHereDocument(text: string): boolean {
  const unquoted = text.replace(/(<<-?)["'](\w+)["']/g, "$1$2").replace(/"[^"]*"|'[^']*'/g, "");
  return /(^|\s)\d*<<-?[A-Za-z_]/.test(unquoted);
}

class Reading {
  base: string | undefined;
  readonly steps: Step[] = [];
  readonly notes = new Set<string>();
  readonly #variables: Variables = new Map();
  /** The ARGs that have a value, and that no ENV has replaced. Only RUN sees them. */
  readonly #arguments = new Map<string, string>();
  readonly #declared = new Set<string>();
  readonly #ports = new Set<number>();
  readonly #program: { ENTRYPOINT?: string[]; CMD?: string[] } = {};
  #beforeFrom = new Map<string, string>();
  #cwd = WORKSPACE;
  #user = "root";

  private readonly context: BuildContext;
  private readonly given: Record<string, string>;
  private readonly escapeCharacter: string;

  constructor(context: BuildContext, given: Record<string, string>, escapeCharacter: string) {
    [this.context, this.given, this.escapeCharacter] = [context, given, escapeCharacter];
  }

  take(instruction: Instruction): void {
    const keyword = instruction.getKeyword();
    const text = instruction.getArgumentsContent()?.trim() ?? "";
    if (this.base === undefined && keyword !== "FROM" && keyword !== "ARG") throw new Error("FROM must come first");
    if (!text) throw new Error("it needs an argument");
    if ((keyword === "RUN" || keyword === "COPY") && hasHereDocument(text)) {
      throw new Error("here-documents are not supported. Put the text in a file, and COPY it");
    }
    const flags = flagsOf(instruction, ...(keyword === "COPY" ? ["chown", "chmod"] : []));
    const words = instruction.getArguments().map((word) => word.getValue());
    const command = (): string[] => listOf(text) ?? ["/bin/sh", "-c", text];
    if (keyword === "FROM") this.#from(words[0] ?? "");
    else if (keyword === "RUN") this.#run(command());
    else if (keyword === "COPY") this.#copy(listOf(text) ?? words, flags);
    else if (keyword === "ENV" || keyword === "ARG") this.#set(keyword, instruction as PropertyInstruction);
    else if (keyword === "WORKDIR") {
      this.#cwd = posix.resolve(this.#cwd, this.#text(text));
      this.steps.push({ workdir: this.#cwd });
    } else if (keyword === "USER") {
      this.#user = this.#text(text).replace(/^0$/, "root");
      if (/^\d+$|:/.test(this.#user)) throw new Error("give a user's name, with no group");
      this.steps.push({ user: this.#user });
    } else if (keyword === "CMD" || keyword === "ENTRYPOINT") this.#program[keyword] = command();
    else if (keyword === "EXPOSE") for (const word of words) this.#expose(this.#text(word));
    else if (keyword === "LABEL" || keyword === "MAINTAINER")
      this.notes.add(`${keyword} describes an image, and a template has no place for it.`);
    else throw new Error(["it is not supported", REFUSED[keyword]].filter(Boolean).join(". "));
  }

  /** ENTRYPOINT and CMD, as one service. */
  finish(): ServiceSpec[] | undefined {
    const unused = Object.keys(this.given).find((name) => !this.#declared.has(name));
    if (unused) throw new Error(`it has no ARG ${unused}`);
    if (Object.keys(this.given).length > 0)
      this.notes.add("The values of --build-arg are stored with the recipe, and are in its export.");
    if (this.#cwd !== WORKSPACE || this.#user !== "root") {
      this.notes.add(
        `WORKDIR and USER hold for the build and for CMD. A command runs as root in ${WORKSPACE} unless it says otherwise.`,
      );
    }
    const argv = [...(this.#program.ENTRYPOINT ?? []), ...(this.#program.CMD ?? [])];
    const [port, ...others] = this.#ports;
    if (others.length > 0 || (port && argv.length === 0))
      this.notes.add("EXPOSE gives a preview only to the first port, and only with CMD.");
    if (argv.length === 0) return undefined;
    const asUser = this.#user === "root" ? [] : ["runuser", "-u", this.#user, "--"];
    return [{ name: "cmd", command: ["exec", ...asUser, ...argv].map(shellQuoted).join(" "), cwd: this.#cwd, port }];
  }

  #expanded(word: string): string {
    return expandWord(word, this.#variables, this.escapeCharacter);
  }

  #text(word: string): string {
    const text = textOf(this.#expanded(word));
    if (text === undefined) throw new Error(`${word} has a variable that no ARG or ENV gives in so many words`);
    return text;
  }

  #from(word: string): void {
    if (this.base !== undefined) throw new Error("a recipe has one stage. Build the other as a template of its own");
    this.base = this.#text(word);
    this.#beforeFrom = new Map(this.#arguments);
    this.#arguments.clear();
    this.#variables.clear();
  }

  #run(argv: string[]): void {
    this.steps.push({ run: argv, with: this.#arguments.size > 0 ? Object.fromEntries(this.#arguments) : undefined });
  }

  #copy(words: string[], { chown, chmod }: Record<string, string>): void {
    const sources = words.map((word) => this.#text(word));
    const target = sources.pop() as string;
    if (sources.length === 0) throw new Error("it needs a source and a target");
    const to = posix.resolve(this.#cwd, target);
    const into = /(^|\/)\.?$/.test(target) || to === this.#cwd;
    const options = { owner: chown && this.#text(chown), mode: chmod && this.#text(chmod) };
    for (const copy of this.context.copies(sources, to, into, options)) {
      if (copy.archive !== undefined && chmod) throw new Error("--chmod is only for files. Follow it with RUN chmod");
      this.steps.push({ copy });
    }
  }

  #set(keyword: "ENV" | "ARG", instruction: PropertyInstruction): void {
    // Each value sees the variables as they were before this line.
    const pairs = instruction.getProperties().map((property) => {
      const raw = property.getUnescapedValue();
      if (raw === null && keyword === "ENV") throw new Error(`${property.getName()} has no value`);
      return [
        property.getName(),
        raw === null ? undefined : keyword === "ENV" ? this.#expanded(raw) : this.#text(raw),
      ] as const;
    });
    if (keyword === "ENV") this.steps.push({ env: Object.fromEntries(pairs) as Env, expand: true });
    for (const [name, stated] of pairs) {
      if (keyword === "ENV") {
        this.#arguments.delete(name);
        this.#variables.set(name, textOf(stated ?? "") ?? null);
      } else if (!this.#variables.has(name) || this.#arguments.has(name)) {
        const value = this.given[name] ?? stated ?? this.#beforeFrom.get(name) ?? PRESET.get(name);
        this.#variables.set(name, value ?? "");
        if (value !== undefined) this.#arguments.set(name, value);
      }
      if (keyword === "ARG") this.#declared.add(name);
    }
  }

  #expose(word: string): void {
    const port = exposablePort.safeParse(Number(word.replace(/\/tcp$/i, "")));
    if (!port.success)
      throw new Error(`${word} cannot have a preview, which needs a TCP port from 1024 on, other than ${AGENT_PORT}`);
    this.#ports.add(port.data);
  }
}

/**
 * Puts each instruction on its first line. The parser's own joining keeps comments, and drops spaces and any escape that
 * stands before the end of a line.
 */
function withLinesJoined(text: string, escapeCharacter: string): string {
  const lines = text.split(/\r?\n/);
  let first: number | undefined;
  for (const [i, line] of lines.entries()) {
    const isBlank = /^\s*(#|$)/.test(line);
    if (isBlank && first === undefined) continue;
    lines[i] = "";
    if (isBlank) continue;
    first ??= i;
    const goesOn = line.trimEnd().endsWith(escapeCharacter);
    lines[first] += goesOn ? line.trimEnd().slice(0, -1) : line;
    if (!goesOn) first = undefined;
  }
  return lines.join("\n");
}

/** `file` names it in an error. */
export function readDockerfile(
  text: string,
  file: string,
  context: BuildContext,
  buildArguments: Record<string, string>,
): Read {
  const escapeCharacter = DockerfileParser.parse(text).getEscapeCharacter();
  const dockerfile = DockerfileParser.parse(withLinesJoined(text, escapeCharacter));
  const reading = new Reading(context, buildArguments, escapeCharacter);
  let place = file;
  try {
    for (const instruction of dockerfile.getInstructions()) {
      place = `${file}, line ${instruction.getRange().start.line + 1}, ${plain(instruction.getKeyword())}`;
      reading.take(instruction);
    }
    place = file;
    const services = reading.finish();
    if (reading.base === undefined) throw new Error("it has no FROM");
    return { base: reading.base, recipe: { steps: reading.steps, services }, notes: [...reading.notes] };
  } catch (error) {
    throw new CliError(`${place}: ${messageOf(error)}.`);
  }
}
