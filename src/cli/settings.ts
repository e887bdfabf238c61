// A sandbox's settings as flags.
import { readFileSync } from "node:fs";
import { type Command, InvalidArgumentError, Option } from "commander";
import { messageOf } from "../protocol/errors.ts";
import { validate } from "../protocol/operation.ts";
import {
  ATTACHMENT_FORM,
  type Attachment,
  attachmentIn,
  type Settings,
  type SettingsPatch,
  settingsPatch,
} from "../protocol/settings.ts";
import type { CreateOptions } from "../sdk/client.ts";
import { CliError } from "./errors.ts";
import { addEnvOptions, collect, durationOf, type EnvOptions, envOf, pairs, positive } from "./options.ts";

type Flag = [flags: string, description: string, read?: (text: string, earlier: never) => unknown];

function bytes(text: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?([kMGT]?)B?$/.exec(text) ?? [];
  if (!amount) throw new InvalidArgumentError("It must be a size such as 500MB or 20GB.");
  return Math.round(Number(amount) * 1000 ** ["", "k", "M", "G", "T"].indexOf(unit));
}

function attach(text: string, earlier: Attachment[] = []): Attachment[] {
  const attachment = attachmentIn(text);
  if (!attachment) throw new InvalidArgumentError(`It must be ${ATTACHMENT_FORM}.`);
  return [...earlier, attachment];
}

/** Commander stores "" for a null. */
const NONE = "none";

/** Each flag is its setting's name. The settings that are left out have several flags, below. */
const FLAGS: Record<
  Exclude<keyof Settings, "env" | "labels" | "network" | "budgetUsd" | "volumes" | "mounts">,
  Flag
> = {
  image: ["--image <name>", "an image of wrangler.toml"],
  size: ["--size <type>", "the instance type, such as standard-2"],
  sleepAfter: ["--sleep-after <duration>", "idle time until it sleeps, such as 90s or 2h", durationOf],
  destroyAfter: ["--destroy-after <duration>", 'idle time until it is deleted, or "never"', durationOf],
  expiresAt: [
    "--expires-at <when>",
    'a deadline that activity does not move: a time, a duration or "none"',
    durationOf,
  ],
  onExpire: ["--on-expire <action>", "destroy or sleep"],
  persist: ["--persist <directory>", "keep this directory, in place of /workspace (repeatable)", collect],
  exclude: ["--exclude <pattern>", "do not keep what matches (repeatable)", collect],
  saveEvery: ["--save-every <duration>", "how often changes are saved", durationOf],
  storageQuota: ["--storage-quota <size>", "the most to store, such as 2GB", bytes],
  keepSystem: ["--keep-system", "keep installed packages across sleeps too"],
  keepVariables: ["--keep-variables", "keep Python's variables across sleeps"],
  keepAlive: ["--keep-alive", "never sleep for idleness"],
  autoWake: ["--auto-wake", "let a call wake it, as it does unless set"],
  locationHint: ["--location-hint <region>", "where to put it, such as weur"],
};
/** A throwaway sandbox keeps nothing and never sleeps. */
const FOR_RUN = ["image", "size", "locationHint"];

export interface SettingOptions extends EnvOptions, Pick<CreateOptions, "from" | "filesOnly" | keyof typeof FLAGS> {
  label?: string[];
  volume?: Attachment[] | false;
  allow?: string[];
  offline?: boolean;
  online?: boolean;
  budget?: number | typeof NONE;
  settings?: string;
}

export function addSettingOptions(command: Command, use: "create" | "run" | "set"): Command {
  if (use !== "set") {
    command
      .option("--from <template>", "begin from a template")
      .option("--files-only", "do without the packages that the template has installed");
  }
  addEnvOptions(command)
    .option("-l, --label <key=value>", "add a label (repeatable)", collect)
    .option("--allow <host>", "reach only such hosts, or the presets npm, pypi, apt and github (repeatable)", collect)
    .option("--offline", "reach nothing")
    .option("--online", "reach anything")
    .option("--volume <name:/path[:ro]>", "attach a volume (repeatable)", attach)
    .option("--budget <dollars>", 'stop the sandbox at this cost, or "none"', (text) =>
      text === NONE ? text : positive(text),
    );
  if (use === "set") command.option("--no-volume", "detach every volume");
  for (const [name, [flags, description, read]] of Object.entries(FLAGS)) {
    if (use === "run" && !FOR_RUN.includes(name)) continue;
    const option = new Option(flags, description);
    command.addOption(read ? option.argParser(read as () => unknown) : option);
    if (option.isBoolean()) command.option(flags.replace("--", "--no-"), "the opposite");
  }
  return use === "run" ? command : command.option("--settings <file>", "settings as JSON, such as mounts and secrets");
}

function readSettings(file: string): SettingsPatch {
  try {
    return validate(settingsPatch, JSON.parse(new TextDecoder().decode(readFileSync(file))));
  } catch (error) {
    throw new CliError(`--settings ${file}: ${messageOf(error)}`);
  }
}

/** Only those that were given. A flag wins over the file. */
export function settingsOf(options: SettingOptions): CreateOptions {
  const { from, filesOnly, label, allow, offline, online, budget, volume, expiresAt, settings } = options;
  const policies = Object.entries({ allow, offline, online }).flatMap(([name, given]) => (given ? `--${name}` : []));
  if (policies.length > 1) throw new CliError(`${policies.join(" and ")} cannot be used together.`);
  const given: CreateOptions = {
    ...Object.fromEntries(Object.entries(options).filter(([name]) => name in FLAGS)),
    from,
    filesOnly,
    network: offline ? "none" : online ? "open" : allow && { allow },
    budgetUsd: budget === NONE ? null : budget,
    expiresAt: expiresAt === NONE ? null : expiresAt,
    volumes: volume === false ? [] : volume,
    env: envOf(options),
    labels: label && pairs(label, "--label"),
  };
  const defined = Object.entries(given).filter(([, value]) => value !== undefined);
  return { ...(settings && readSettings(settings)), ...Object.fromEntries(defined) };
}
