// A volume's files are reached through a sandbox: the one that writes to it, or else a keeper that is made for that.
import { encodeText } from "../../protocol/bytes.ts";
import type { VolumeInfo } from "../../protocol/catalog.ts";
import { hashOf } from "../../protocol/codec.ts";
import { ignoring } from "../../protocol/errors.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import type { Gateway } from "../gateway/gateway.ts";
import { E2bError } from "./errors.ts";

const KEEPER_PATH = "/volume";
const KEEPER_IDLE = "30s";

export interface Access {
  api: SandboxApi;
  /** Where the volume is in that sandbox. */
  root: string;
}

function keeperOf(volume: string, readOnly = false): string {
  return `volume-${hashOf(encodeText(volume)).slice(0, 20)}${readOnly ? "-r" : ""}`;
}

/** Frees a volume for another writer. */
export async function dismissKeeper(gateway: Gateway, volume: string): Promise<void> {
  await gateway.api(keeperOf(volume)).call("destroy", {}).catch(ignoring("SANDBOX_NOT_FOUND"));
}

export async function accessTo(gateway: Gateway, { name, writer }: VolumeInfo, writing: boolean): Promise<Access> {
  const isOthers = writer !== null && writer !== keeperOf(name);
  if (isOthers) {
    const api = gateway.api(writer);
    const { state, volumes } = await api.call("info", {});
    const root = volumes.find((each) => each.name === name)?.path;
    if (state !== "asleep" && root) return { api, root };
    if (writing)
      throw new E2bError(409, `The volume has one writer, the paused sandbox ${writer}. Resume or kill that first.`);
  }
  const id = keeperOf(name, isOthers);
  const api = gateway.api(id);
  if (!(await api.call("info", {}).catch(ignoring("SANDBOX_NOT_FOUND")))) {
    const settings = {
      volumes: [{ name, path: KEEPER_PATH, readOnly: isOthers }],
      persist: [],
      sleepAfter: KEEPER_IDLE,
      destroyAfter: KEEPER_IDLE,
      labels: { "sandloft:volume": name },
    };
    // With one key for them all, calls that come together make one keeper.
    await gateway.create(id, { settings }, { key: id, body: id }).catch(ignoring("SANDBOX_EXISTS"));
  } else if (isOthers) await api.call("refreshVolume", { name });
  return { api, root: KEEPER_PATH };
}
