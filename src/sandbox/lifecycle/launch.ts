// From no container to one whose agent answers.

import type { StartOptions } from "../../contracts/host.ts";
import type { ContainerSpec, Ending } from "../../contracts/machine.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { messageOf, SandloftError, unavailable } from "../../protocol/errors.ts";
import type { AgentStatus } from "../../protocol/sync.ts";
import { SYNC_PATH } from "../../protocol/sync.ts";
import { within } from "../../protocol/waiting.ts";
import { AGENT_PATH } from "../../protocol/wire.ts";
import type { Agent } from "./agent.ts";

/** An agent answers long before this, so then it is worth asking whether there is one. */
const SUSPECT_AFTER_MS = 4000;

export interface Launched {
  status: AgentStatus;
  ended: Promise<Ending>;
}

type Launcher = Pick<SandboxPlatform, "machine" | "clock"> & { agent: Agent; signal: AbortSignal };

function agentMissing(symptom: string): SandloftError {
  const message = `${symptom} The image needs Sandloft's agent as its entrypoint. Use the Dockerfile that \`sandloft init\` writes, or build that one as a stage named "sandloft" and end yours with:
  COPY --from=sandloft /usr/bin/tini /usr/bin/tini
  COPY --from=sandloft ${AGENT_PATH} ${AGENT_PATH}
  ENTRYPOINT ["/usr/bin/tini", "--", "${AGENT_PATH}"]`;
  return new SandloftError("AGENT_MISSING", message);
}

function explain({ exitCode, error }: Ending): unknown {
  // 128 + SIGKILL or SIGTERM, which says nothing about the image.
  if (exitCode === 137 || exitCode === 143) {
    return unavailable("The container was killed while it started, perhaps for lack of memory. Try again.", "killed");
  }
  return exitCode === undefined
    ? error
    : agentMissing(`The container exited with code ${exitCode} before its agent answered.`);
}

function launchOnce(spec: ContainerSpec & StartOptions, launcher: Launcher): Promise<Launched> {
  const { machine, clock, agent } = launcher;
  const error = (): Error =>
    unavailable(`The container's agent did not answer in ${spec.agentTimeoutMs} ms.`, "agent_timeout");
  return within(clock, { ms: spec.agentTimeoutMs, error, outer: launcher.signal }, async (signal) => {
    await machine.start(spec, signal);
    const ended = machine.watch();
    const startedAt = clock.now();
    for (let [suspected, given] = [false, false]; ; ) {
      try {
        const status = await agent.status(signal);
        if (!status.wantsProgram) return { status, ended };
        if (!given) await agent.tell(SYNC_PATH.program, { source: machine.program }, signal);
        given = true;
      } catch (failure) {
        if (failure instanceof SandloftError || signal.aborted) throw failure;
      }
      if (!machine.running) throw explain(await ended);
      const waited = clock.now() - startedAt;
      if (!suspected && waited > SUSPECT_AFTER_MS) {
        suspected = true;
        // The platform never answers if the container exits meanwhile.
        if ((await Promise.race([machine.lacksAgent(), ended])) === true)
          throw agentMissing(`The container has no ${AGENT_PATH}.`);
      }
      await clock.sleep(Math.min(Math.max(5, waited / 100), spec.pollMs));
    }
  });
}

/** Starts a container and waits for its agent. It tries again while the platform has no room. */
export async function launch(spec: ContainerSpec & StartOptions, launcher: Launcher): Promise<Launched> {
  const { machine, clock } = launcher;
  const giveUpAt = clock.now() + spec.instanceTimeoutMs;
  for (let waitMs = 100; ; waitMs = Math.min(waitMs * 2, 3000)) {
    try {
      return await launchOnce(spec, launcher);
    } catch (error) {
      const noRoom =
        !(error instanceof SandloftError) && ["no-capacity", "broken-connection"].includes(machine.kindOf(error));
      if (!noRoom) throw error;
      if (clock.now() + waitMs > giveUpAt) {
        const message = `The platform gave no container in ${spec.instanceTimeoutMs} ms: ${messageOf(error)}`;
        throw unavailable(message, "no_container_instance");
      }
      await machine.stop();
      await clock.sleep(waitMs * (0.5 + Math.random()));
    }
  }
}
