// Under the deployed profile's limits, beside what its link alone would take.

import { LINK } from "../../scripts/profile/link.ts";
import { Sandloft } from "../../src/sdk/client.ts";
import { API_KEY, startWrangler } from "../wrangler.ts";
import { agentSteps } from "./agent.ts";
import { bounded, row, timed } from "./measure.ts";

const BYTES = 100e6;

export async function deployed() {
  const { origin, stop } = await startWrangler("wrangler.toml", {
    profile: { privileged: true, sizes: true, platform: true },
  });
  try {
    const client = new Sandloft({ url: origin, apiKey: API_KEY });
    const box = await client.create({ saveEvery: "1h" });
    const repeated = async (work) => {
      const samples = [];
      for (let i = 0; i < 30; i++) samples.push(await timed(() => work(i)));
      return samples;
    };
    const [trip, wire] = [[LINK.roundTripMs], [(BYTES / LINK.bytesPerSecond) * 1000]];
    const rows = [
      row("deployed: exec, from a client", null, await repeated(() => box.exec("true")), trip),
      row("deployed: write 1 KiB", null, await repeated(() => box.writeFile("file", "x".repeat(1024))), trip),
      row("deployed: read 1 KiB", null, await repeated(() => box.readFile("file")), trip),
      row("deployed: 1+1 in python", null, await repeated(() => box.runCode("1+1")), trip),
      row(
        "deployed: write and checkpoint",
        null,
        await repeated((i) => box.writeFile("file", `${i}`).then(() => box.checkpoint())),
        [2 * trip[0]],
      ),
    ];
    await box.exec(`head -c ${BYTES} /dev/urandom >data`);
    rows.push(row("deployed: sleep with 100 MB new", null, [await timed(() => box.sleep())], wire));
    rows.push(row("deployed: wake with 100 MB", null, [await timed(() => box.wake())], wire));
    const lite = await client.create({ size: "lite", saveEvery: "1h" });
    await lite.exec("head -c 23M /dev/urandom | split -b 4k -a 4");
    rows.push(bounded("deployed, lite: sleep with 5,900 new files", await timed(() => lite.sleep()), undefined, "ms"));
    rows.push(bounded("deployed, lite: their wake", await timed(() => lite.wake()), undefined, "ms"));
    await Promise.all([box.destroy(), lite.destroy()]);
    return [...rows, ...(await agentSteps(client, "deployed: ", null))];
  } finally {
    await stop();
  }
}
