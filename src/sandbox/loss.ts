import { pause, within } from "../platform/waiting.ts";
import { SandloftError } from "../protocol/errors.ts";
import { Refused } from "./agent.ts";
import type { Parts } from "./parts.ts";

/** How long a container that runs may refuse connections before it counts as lost. */
const UNREACHABLE_MS = 15_000;

export function containerLost(): SandloftError {
  const message = "The container was lost. Its files are back at the last save, and the next call starts a new one.";
  return new SandloftError("CONTAINER_LOST", message);
}

/** Calling a container lost throws its unsaved files away, so a mere failure of the wire is not enough. */
export async function isLost({ machine, agent }: Parts, error: unknown): Promise<boolean> {
  if (error instanceof Refused) return error.reason === "not-restored";
  const silence = new Error("The agent is silent, but may still hold files.");
  const giveUpAt = Date.now() + UNREACHABLE_MS;
  while (machine.running && Date.now() < giveUpAt) {
    try {
      return !(await within({ ms: 5000, error: () => silence }, ({ signal }) => agent.status(signal))).opened;
    } catch (failure) {
      if (failure === silence || failure instanceof SandloftError) return false;
      await pause(50);
    }
  }
  return true;
}
