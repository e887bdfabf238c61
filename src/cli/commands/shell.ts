import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import type WebSocket from "ws";
import { randomName } from "../../protocol/bytes.ts";
import { failedWith, messageOf } from "../../protocol/errors.ts";
import type { TerminalNotice } from "../../protocol/terminal.ts";
import { HEADER } from "../../protocol/wire.ts";
import { connect } from "../connection.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { open } from "../socket.ts";

/** How long a shell goes on trying to get its terminal back, as it must after a deploy. */
const RECONNECT = { forMs: 120_000, everyMs: 500 };
/** This much of the latest output marks the place, in a replay, up to which it has been shown. */
const MARK_BYTES = 4096;

/** This process's own terminal, joined to one socket after another. */
class Screen {
  #shown: Buffer = Buffer.alloc(0);
  #inputEnded = false;

  /** Gives the shell's exit code, or nothing if the connection was lost. */
  async attach(socket: WebSocket): Promise<number | undefined> {
    const { stdin, stdout } = process;
    let exitCode: number | undefined;
    let replay: Buffer[] | undefined = [];
    const resize = (): void =>
      socket.send(JSON.stringify({ type: "resize", cols: stdout.columns || 80, rows: stdout.rows || 24 }));
    const resume = (): void => socket.resume();
    const type = (keys: Buffer): void => socket.send(keys);
    const leave = (): void => {
      this.#inputEnded = true;
      type(Buffer.from("exit\n"));
    };
    socket.on("message", (data: Buffer, isBinary) => {
      const notice: TerminalNotice | undefined = isBinary ? undefined : JSON.parse(String(data));
      if (notice?.type === "exit") exitCode = notice.code;
      else if (notice?.type === "error") process.stderr.write(`sandloft: ${notice.message}\r\n`);
      else if (notice?.type === "ready") {
        this.#show(this.#unseen(Buffer.concat(replay ?? [])));
        replay = undefined;
        resize();
      } else if (replay) replay.push(data);
      else if (!this.#show(data)) socket.pause();
    });
    stdout.on("resize", resize).on("drain", resume);
    if (stdin.isTTY) stdin.setRawMode(true);
    stdin.on("data", type).on("end", leave).resume();
    if (this.#inputEnded) leave();
    socket.resume();
    await once(socket, "close").catch(() => {});
    // Keys wait for the next socket, but Ctrl-C ends the wait.
    stdin.off("data", type).off("end", leave).pause();
    if (stdin.isTTY) stdin.setRawMode(false);
    stdout.off("resize", resize).off("drain", resume);
    return exitCode;
  }

  #show(bytes: Buffer): boolean {
    this.#shown = Buffer.concat([this.#shown, bytes.subarray(-MARK_BYTES)]).subarray(-MARK_BYTES);
    return process.stdout.write(bytes);
  }

  #unseen(replay: Buffer): Buffer {
    // Until the mark is full, it is all that there has been, and so the replay's beginning.
    const at = this.#shown.length < MARK_BYTES ? replay.indexOf(this.#shown) : replay.lastIndexOf(this.#shown);
    return at < 0 ? replay : replay.subarray(at + this.#shown.length);
  }
}

/** The same terminal again. One whose container has gone is not opened anew, since that would wake the sandbox. */
async function reconnect(host: Host, id: string, session: string, route: string): Promise<WebSocket> {
  const headers = { [HEADER.passive]: "1" };
  const { api } = connect(host).sandbox(id);
  for (const giveUpAt = Date.now() + RECONNECT.forMs; ; await sleep(RECONNECT.everyMs)) {
    try {
      const { sessions } = await api.call("listSessions", {}, { headers });
      if (sessions.some((each) => each.id === session)) return await open(host, id, route);
      break;
    } catch (error) {
      if (failedWith(error, "SANDBOX_NOT_FOUND", "UNAUTHORIZED")) throw error;
      if (failedWith(error, "SANDBOX_ASLEEP")) break;
      if (Date.now() > giveUpAt)
        throw new CliError(`The connection was lost, and did not come back: ${messageOf(error)}`);
    }
  }
  throw new CliError("The connection was lost, and the terminal is gone. The sandbox has slept or restarted.");
}

export function addShell(program: Command, host: Host): void {
  program
    .command("shell")
    .description("open a terminal in a sandbox")
    .argument("<id>")
    .option("-s, --session <name>", "join a lasting terminal, which others can join too")
    .action(async (id: string, { session }: { session?: string }) => {
      const name = session ?? `cli-${randomName(8)}`;
      const { columns, rows } = process.stdout;
      const query = new URLSearchParams({ session: name, cols: String(columns || 80), rows: String(rows || 24) });
      const [route, screen] = [`/terminal?${query}`, new Screen()];
      try {
        let exitCode = await screen.attach(await open(host, id, route));
        while (exitCode === undefined) exitCode = await screen.attach(await reconnect(host, id, name, route));
        process.exitCode = exitCode;
      } finally {
        process.stdin.destroy();
      }
      if (!session) await connect(host).sandbox(id).api.call("deleteSession", { id: name });
    });
}
