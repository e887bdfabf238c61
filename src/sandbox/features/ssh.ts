import { execOperations, outcome, output } from "../../protocol/commands.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { KiB } from "../../protocol/limits.ts";
import { misbehaved, parseReply } from "../../protocol/reply.ts";
import { publicKey } from "../../protocol/ssh.ts";
import { WORKSPACE } from "../../protocol/wire.ts";
import { Collection } from "../state/collection.ts";
import type { RecordView } from "../state/records.ts";
import type { Call } from "./call.ts";
import type { Forwarder } from "./forwarding.ts";

const PORT = 47622;
const LACKS_SSHD = 90;

/**
 * Takes a key to let in, and on stdin the host key if there is one. Prints the host key, public and then private. Its
 * files are in memory, so that no snapshot passes them on to a fork. sshd would clear the sandbox's variables.
 */
const SCRIPT = `set -e; umask 077
[ -x /usr/sbin/sshd ] || exit ${LACKS_SSHD}
d=/dev/shm/sandloft-ssh; mkdir -p $d; cd $d; [ -O . ]; exec 9>lock; flock 9
[ -s host ] || cat >host
[ -s host ] || { rm host; ssh-keygen -q -t ed25519 -N '' -C '' -f host; }
grep -qsxF -- "$1" authorized || printf '%s\\n' "$1" >>authorized
{ unset PWD OLDPWD SHLVL TERM; export -p; cat <<'END'
cd ${WORKSPACE} 2>/dev/null
[ -z "$SSH_ORIGINAL_COMMAND" ] || exec bash -c "$SSH_ORIGINAL_COMMAND"
exec bash
END
} >enter.new; mv enter.new enter
if ! (exec 3<>/dev/tcp/127.0.0.1/${PORT}) 2>/dev/null; then
  umask 022; mkdir -p /run/sshd
  /usr/sbin/sshd -f /dev/null -h $d/host -E $d/log -o ListenAddress=127.0.0.1:${PORT} -o PidFile=none -o StrictModes=no \\
    -o AuthorizedKeysFile=$d/authorized -o AuthenticationMethods=publickey -o "ForceCommand=bash $d/enter" \\
    -o "Subsystem=sftp /usr/lib/openssh/sftp-server" -o PrintLastLog=no -o MaxStartups=100 -o MaxSessions=100 9>&-
  until (exec 3<>/dev/tcp/127.0.0.1/${PORT}) 2>/dev/null; do sleep 0.02; done
fi
ssh-keygen -y -f host; cat host`;

const result = outcome.extend(output.shape);

/** OpenSSH's server, on demand. The object keeps its host key, so that a client sees the same machine after a sleep. */
export class Ssh {
  readonly #keys: Collection<string>;

  constructor(
    records: RecordView,
    private readonly forwarder: Forwarder,
  ) {
    this.#keys = new Collection(records, "ssh");
  }

  async open(clientKey: string, call: Call): Promise<{ port: number; hostKey: string }> {
    const stdin = this.#keys.get("host");
    const input = {
      argv: ["bash", "-c", SCRIPT, "ssh", clientKey],
      stdin,
      timeoutMs: 30_000,
      maxOutputBytes: 16 * KiB,
    };
    const { exitCode, stdout, stderr } = await parseReply(
      await this.forwarder.call(execOperations.exec, input, call),
      result,
    );
    if (exitCode === LACKS_SSHD)
      throw new SandloftError(
        "NOT_SUPPORTED",
        "This needs openssh-server, which the image lacks. Add it to the Dockerfile.",
      );
    if (exitCode !== 0)
      throw new SandloftError("SERVICE_NOT_RESPONDING", `sshd did not start: ${stderr.trim().slice(-500)}`);
    const [, hostKey = "", secret = ""] = /^(\S+ \S+).*\n([\s\S]{1,4096})$/.exec(stdout) ?? [];
    // It goes into a file on the caller's machine.
    if (!publicKey.safeParse(hostKey).success) throw misbehaved("gave no host key");
    if (stdin === undefined) this.#keys.set("host", secret);
    return { port: PORT, hostKey };
  }
}
