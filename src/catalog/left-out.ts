// What a template or an export does not keep of its source, in the words that a caller is told.
import type { Copy } from "../contracts/peers.ts";
import type { ExportHeader } from "../protocol/export-file.ts";
import { settingsWith } from "../protocol/setting-effects.ts";
import type { SettingsPatch } from "../protocol/settings.ts";

export const SYSTEM_NOT_EXPORTED =
  'Installed packages, and all else outside "persist": a platform snapshot cannot leave its deployment.';

function volumesLeftOut({ volumes = [], mounts = [] }: SettingsPatch): string[] {
  return [
    ...(volumes.length > 0 ? [`The volumes ${volumes.map(({ name }) => name).join(", ")}, and their files.`] : []),
    ...(mounts.length > 0
      ? [`The buckets that are mounted at ${mounts.map(({ path }) => path.slice(0, 100)).join(", ")}.`]
      : []),
  ];
}

/** The settings that mean the same in another deployment, without any secret. */
export function exportedSettings(all: SettingsPatch): Pick<ExportHeader, "settings" | "leftOut"> {
  const { volumes: _volumes, mounts: _mounts, locationHint: _hint, ...settings } = settingsWith("inForks", all);
  const leftOut = volumesLeftOut(all);
  if (typeof settings.network !== "object") return { settings, leftOut };
  const { secrets = {}, ...network } = settings.network;
  const names = Object.keys(secrets);
  if (names.length > 0) leftOut.push(`The secrets ${names.join(", ")}. Set "network" again to give them.`);
  return { settings: { ...settings, network }, leftOut };
}

export function leftOutOfTemplate(copy: Copy, keepNetwork: boolean): string[] {
  const { settings, system, systemBehind, services = [] } = copy;
  const outside = 'Installed packages, and all else outside "persist"';
  return [
    !system && !settings.keepSystem && `${outside}: the sandbox does not have "keepSystem".`,
    systemBehind && `${outside}, since the sandbox's last good snapshot: the one at its sleep failed.`,
    !keepNetwork &&
      (settings.network ?? "open") !== "open" &&
      'The network policy: a sandbox can reach every host unless it is given one. Pass "keepNetwork" to keep it.',
    services.length > 0 && "The services: only a recipe can give a template any.",
    ...volumesLeftOut(settings),
  ].filter((each) => typeof each === "string");
}
