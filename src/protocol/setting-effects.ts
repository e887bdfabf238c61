// What each setting does beyond being stored. A new setting does not compile until it has a row here.
import { DEFAULT_SETTINGS, type Settings, type SettingsPatch } from "./settings.ts";

type Effect =
  /** A running container is brought in line with it before the next call. */
  | "reachesAgent"
  /** It decides which files a save holds, so a change makes a save due. */
  | "selectsFiles"
  /** A container is started with it, so a warm one has to match it. */
  | "fixedAtStart"
  /** A template keeps it, since it describes a machine's contents and not one sandbox's life. */
  | "inTemplates"
  /** A fork inherits it. */
  | "inForks"
  /** The Registry hears of a change at once, since listings show it or a deadline that follows from it. */
  | "reported";

const EFFECTS: Record<keyof Settings, Effect[]> = {
  persist: ["reachesAgent", "selectsFiles", "inTemplates", "inForks"],
  exclude: ["selectsFiles", "inTemplates", "inForks"],
  sleepAfter: ["inForks", "reported"],
  destroyAfter: ["inForks", "reported"],
  saveEvery: ["inForks"],
  expiresAt: ["reported"],
  onExpire: ["inForks", "reported"],
  autoWake: ["inForks"],
  keepAlive: ["inForks", "reported"],
  image: ["fixedAtStart", "inTemplates", "inForks", "reported"],
  size: ["fixedAtStart", "inTemplates", "inForks", "reported"],
  network: ["reachesAgent", "fixedAtStart", "inForks"],
  keepSystem: ["inTemplates", "inForks"],
  keepVariables: ["inForks"],
  storageQuota: ["inForks"],
  mounts: ["reachesAgent", "inForks"],
  volumes: ["reachesAgent", "inForks"],
  budgetUsd: ["inForks"],
  locationHint: ["inForks"],
  env: ["reachesAgent", "inTemplates", "inForks"],
  labels: ["inForks", "reported"],
};

const NAMES = Object.keys(EFFECTS) as (keyof Settings)[];

/** Those of the given settings that have an effect, always in the same order. */
export function settingsWith(effect: Effect, given: SettingsPatch): SettingsPatch {
  const names = NAMES.filter((name) => EFFECTS[name].includes(effect) && given[name] !== undefined);
  return Object.fromEntries(names.map((name) => [name, given[name]]));
}

export function hasEffect(effect: Effect, changes: SettingsPatch): boolean {
  return Object.keys(settingsWith(effect, changes)).length > 0;
}

/** Equal for any two sets of settings that one warm container could serve. */
export function fitOf(given: SettingsPatch): string {
  const { network, image, ...rest } = settingsWith("fixedAtStart", { ...DEFAULT_SETTINGS, ...given });
  return JSON.stringify({ image: image === "default" ? null : image, ...rest, sealed: network !== "open" });
}
