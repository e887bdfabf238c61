import { type Command, Option } from "commander";
import { SCOPES, type Scope } from "../../protocol/operation.ts";
import { connect } from "../connection.ts";
import type { Host } from "../host.ts";
import { addJson, durationOf } from "../options.ts";
import { type Json, show } from "../print.ts";

export function addTokenCommands(program: Command, host: Host): void {
  const tokens = program.command("token").description("let someone use one sandbox, and no other");
  const command = (name: string, description: string): Command =>
    addJson(tokens.command(name)).description(description).argument("<id>", "the sandbox");

  command("create", "make a token, and print it")
    .addOption(new Option("--scope <scope...>", "all of them unless set").choices(SCOPES))
    .option("--expires-in <duration>", "1h unless set")
    .action(async (id: string, options: Json & { scope?: Scope[]; expiresIn?: string }) => {
      const asked = { scopes: options.scope, expiresIn: durationOf(options.expiresIn) };
      show(options, await connect(host).sandbox(id).createToken(asked), ({ token }) => token);
    });

  command("revoke", "revoke all of its tokens").action(async (id: string, options: Json) => {
    await connect(host).sandbox(id).api.call("revokeTokens", {});
    show(options, { id }, () => "");
  });
}
