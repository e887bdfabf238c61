// Each setting as the text of a form's field, and back.
import type { Duration } from "../../../protocol/duration.ts";

import type { Network, Policy } from "../../../protocol/network.ts";
import type { Attachment, Settings, SettingsPatch } from "../../../protocol/settings.ts";
import { ATTACHMENT_FORM, attachmentIn, SIZES, settings } from "../../../protocol/settings.ts";
import { type Field, linesOf, optionsOf } from "./controls.tsx";

export interface SettingField extends Field {
  read(present: Settings): string;
  /** `all` has the text of every field. */
  write(text: string, present: Settings, all: Record<string, string>): SettingsPatch;
}

type NameOf<Type> = { [Name in keyof Settings]: Settings[Name] extends Type ? Name : never }[keyof Settings];

function plain(name: keyof Settings, field: Field, parse: (text: string) => unknown = String): SettingField {
  return {
    ...field,
    read: (present) => String(present[name] ?? ""),
    write: (text) => ({ [name]: text === "" ? null : parse(text) }),
  };
}

const durationIn = (text: string): Duration => (/^[\d.]+$/.test(text) ? Number(text) : text);

function choice(name: NameOf<boolean>, label: string, hint: string): SettingField {
  return plain(name, { label, hint, options: { true: "Yes", false: "No" } }, (text) => text === "true");
}

function list(name: "persist" | "exclude", label: string, hint: string): SettingField {
  return {
    label,
    hint,
    type: "lines",
    read: (present) => present[name].join("\n"),
    write: (text) => ({ [name]: linesOf(text) }),
  };
}

/** A pair that a line would not give back as it is stays out of the field, and is kept. */
function pairs(name: "env" | "labels", label: string): SettingField {
  const fits = ([key, value]: [string, string | null]): boolean =>
    value !== null && !key.includes("=") && /^\S(.*\S)?$/.test(`${key}=${value}`);
  function pairIn(line: string): [string, string] {
    const at = line.indexOf("=");
    if (at < 1) throw new Error(`${label}: "${line}" is not name=value.`);
    return [line.slice(0, at), line.slice(at + 1)];
  }
  return {
    label,
    hint: "One name=value on each line.",
    type: "lines",
    read: (present) =>
      Object.entries(present[name])
        .filter(fits)
        .map((pair) => pair.join("="))
        .join("\n"),
    write(text, present) {
      const hidden = Object.entries(present[name]).filter((pair) => !fits(pair));
      return { [name]: Object.fromEntries([...hidden, ...linesOf(text).map(pairIn)]) };
    },
  };
}

const policyOf = (network: Network): Policy => (typeof network === "string" ? { allow: [] } : network);

/** Secrets, `deny` and rules with methods or paths have no field, and are kept. */
function writeNetwork(_: string, present: Settings, { network, allow = "" }: Record<string, string>): SettingsPatch {
  if (network === "open" || network === "none") {
    if (typeof present.network === "string" && allow)
      throw new Error('Allowed hosts: first set Network to "Only allowed hosts".');
    return { network };
  }
  const policy = policyOf(present.network);
  const detailed = policy.allow?.filter((rule) => typeof rule !== "string") ?? [];
  return { network: { ...policy, allow: [...linesOf(allow), ...detailed] } };
}

function volumeIn(line: string): Attachment {
  const attachment = attachmentIn(line);
  if (!attachment) throw new Error(`Volumes: "${line}" is not ${ATTACHMENT_FORM}.`);
  return attachment;
}

export const COMMON_SETTINGS: Record<string, SettingField> = {
  sleepAfter: plain("sleepAfter", { label: "Sleep after", hint: "Idle time, such as 90s, 10m or 2h." }, durationIn),
  budgetUsd: plain(
    "budgetUsd",
    { label: "Budget in dollars", hint: "At this cost it is saved and stopped.", type: "number" },
    Number,
  ),
  size: plain("size", { label: "Size", hint: "From the next start.", options: optionsOf(SIZES) }),
  network: {
    label: "Network",
    hint: 'A change to or from "Any host" restarts it.',
    options: { open: "Any host", policy: "Only allowed hosts", none: "No host" },
    read: ({ network }) => (typeof network === "string" ? network : "policy"),
    write: writeNetwork,
  },
  allow: {
    label: "Allowed hosts",
    hint: "One on each line: example.com, *.example.com, npm, pypi, apt or github.",
    type: "lines",
    read: ({ network }) => (policyOf(network).allow ?? ["*"]).filter((rule) => typeof rule === "string").join("\n"),
    write: writeNetwork,
  },
  labels: pairs("labels", "Labels"),
  env: pairs("env", "Environment"),
  volumes: {
    label: "Volumes",
    hint: `On each line, ${ATTACHMENT_FORM}.`,
    type: "lines",
    read: ({ volumes }) =>
      volumes.map(({ name, path, readOnly }) => `${name}:${path}${readOnly ? ":ro" : ""}`).join("\n"),
    write: (text) => ({ volumes: linesOf(text).map(volumeIn) }),
  },
};

export const RARE_SETTINGS: Record<string, SettingField> = {
  destroyAfter: plain("destroyAfter", { label: "Destroy after", hint: 'Idle time, or "never".' }, durationIn),
  expiresAt: plain("expiresAt", { label: "Deadline", hint: "A time, or a duration from now." }, durationIn),
  onExpire: plain("onExpire", { label: "At the deadline", options: { destroy: "Destroy", sleep: "Sleep" } }),
  image: plain("image", { label: "Image", hint: "A name in wrangler.toml." }),
  keepSystem: choice("keepSystem", "Keep the system", "Installed packages outlast a sleep."),
  keepVariables: choice("keepVariables", "Keep variables", "Python's variables outlast a sleep."),
  keepAlive: choice("keepAlive", "Keep alive", "It never sleeps for idleness."),
  autoWake: choice("autoWake", "Wake on a call", "If not, only Wake starts it."),
  saveEvery: plain("saveEvery", { label: "Save every" }, durationIn),
  storageQuota: plain("storageQuota", { label: "Storage quota in bytes", type: "number" }, Number),
  locationHint: plain("locationHint", {
    label: "Region",
    hint: "Only when an ID is first used.",
    options: { "": "Any", ...optionsOf(settings.shape.locationHint.unwrap().options) },
  }),
  persist: list("persist", "Kept directories", "One on each line."),
  exclude: list("exclude", "Left out of them", "Patterns, as in .gitignore."),
  json: {
    label: "Other settings, as JSON",
    hint: "Such as mounts, or a network with secrets.",
    type: "lines",
    read: () => "",
    write(text) {
      try {
        return JSON.parse(text);
      } catch (error) {
        throw new Error(`Other settings: ${(error as Error).message}`);
      }
    },
  },
};
