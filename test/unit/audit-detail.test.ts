import { expect, test } from "vitest";
import { detailOf } from "../../src/catalog/audit-detail.ts";

const env = { LONG: "j".repeat(403), QUOTED: "it's-hunter2", SHORT: "on" };

test.each([
  [{ command: `login ${env.LONG} && deploy ${env.LONG} on` }, "login [hidden] && deploy [hidden] on"],
  [{ argv: ["mysql", "-p", env.QUOTED] }, "mysql -p '[hidden]'"],
  [
    { command: "git clone https://me:pw@host/x; TOKEN='a b' curl -H 'Authorization: Bearer abc'" },
    "git clone https://[hidden]@host/x; TOKEN=[hidden] curl -H 'Authorization: Bearer [hidden]'",
  ],
  [{ command: "cat <<END\ncontent\nEND" }, "cat <<END …"],
  [{ command: `${"x".repeat(295)}${env.QUOTED}${"y".repeat(1e6)}` }, `${"x".repeat(295)}[hidd …`],
])("a command is recorded without its secrets (%#)", (input, command) => {
  expect(detailOf({ ...input, stdin: "content", code: "content" }, env)).toEqual({ command });
});
