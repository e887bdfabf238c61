import { type Command, Option } from "commander";
import type { Preview } from "../../protocol/control.ts";
import { connect } from "../connection.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { accessOption, addJson, durationOf, positive } from "../options.ts";
import { type Json, show, table } from "../print.ts";

export function addPreviewCommands(program: Command, host: Host): void {
  const command = (name: string, description: string): Command =>
    addJson(program.command(name)).description(description);

  command("expose", "print a URL for a port")
    .argument("<id>")
    .argument("<port>", "from 1024 to 65535", positive)
    .option("-c, --command <command>", "keep this server running, as a service whose URL wakes the sandbox")
    .addOption(accessOption())
    .option("--name <name>", "with --command: the service's name; port-<port> unless set")
    .addOption(
      new Option("--host-header <host>", "localhost, for a server that refuses other hosts").choices([
        "public",
        "localhost",
      ]),
    )
    .action(
      async (
        id: string,
        port: number,
        options: Json & Pick<Preview, "hostHeader" | "access"> & { command?: string; name?: string },
      ) => {
        if (options.name !== undefined && options.command === undefined) throw new CliError("--name needs --command.");
        const sandbox = connect(host).sandbox(id);
        // First, since it says why if there can be no URL.
        const preview = await sandbox.exposePort(port, { hostHeader: options.hostHeader, access: options.access });
        if (options.command !== undefined)
          await sandbox.startService({ name: options.name ?? `port-${port}`, command: options.command, port });
        show(options, preview, ({ url }) => url);
      },
    );

  command("ports", "list a sandbox's preview URLs, the closed ones too")
    .argument("<id>")
    .action(async (id: string, options: Json) => {
      const { ports } = await connect(host).sandbox(id).api.call("listPorts", { all: true });
      show(options, ports, (all) =>
        table(
          all.map(({ port, url, closed, access }) => [
            port,
            closed ? "closed" : access === "private" ? access : "open",
            url,
          ]),
        ),
      );
    });

  command("unexpose", "revoke a preview URL")
    .argument("<id>")
    .argument("<port>", "as `ports` lists it", positive)
    .action(async (id: string, port: number, options: Json) => {
      await connect(host).sandbox(id).api.call("unexposePort", { port });
      show(options, { port }, () => "");
    });

  command("link", "print a URL that lets a browser into a private preview")
    .argument("<id>")
    .argument("<port>", "one that was exposed with --access private", positive)
    .option("--expires-in <duration>", "1h unless set")
    .addOption(
      new Option("--revoke", "revoke all of the port's links, and sign out every browser").conflicts("expiresIn"),
    )
    .action(async (id: string, port: number, options: Json & { expiresIn?: string; revoke?: boolean }) => {
      const sandbox = connect(host).sandbox(id);
      if (!options.revoke)
        return show(
          options,
          await sandbox.createLink(port, { expiresIn: durationOf(options.expiresIn) }),
          ({ url }) => url,
        );
      await sandbox.revokeLinks(port);
      show(options, { port }, () => "");
    });
}
