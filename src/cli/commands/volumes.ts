import type { Command } from "commander";
import { formatBytes, formatTime, formatUsd } from "../../protocol/format.ts";
import type { VolumeInfo } from "../../sdk/client.ts";
import { connect } from "../connection.ts";
import type { Host } from "../host.ts";
import { addJson } from "../options.ts";
import { gathered, type Json, show, table } from "../print.ts";

function describe(all: VolumeInfo[]): string {
  const rows = all.map(({ name, createdAt, storedBytes, costUsd, writer }) => [
    name,
    formatTime(createdAt),
    formatBytes(storedBytes),
    formatUsd(costUsd),
    writer ?? "",
  ]);
  return table([["NAME", "CREATED", "STORED", "COST", "WRITER"], ...rows]);
}

export function addVolumeCommands(program: Command, host: Host): void {
  const volumes = program.command("volume").description("keep folders that outlive sandboxes");
  const command = (name: string, description: string): Command =>
    addJson(volumes.command(name)).description(description);

  command("create", "create an empty volume, for `sandloft create --volume`")
    .argument("<name>")
    .action(async (name: string, options: Json) =>
      show(options, await connect(host).api.call("createVolume", { name }), (made) => made.name),
    );

  command("ls", "list the volumes").action(async (options: Json) =>
    show(options, await gathered(connect(host).listVolumes()), describe),
  );

  command("rm", "delete a volume that has no writer")
    .argument("<name>")
    .action(async (name: string, options: Json) => {
      await connect(host).api.call("deleteVolume", { name });
      show(options, { name }, () => "");
    });
}
