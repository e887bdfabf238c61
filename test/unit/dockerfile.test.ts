import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import * as fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { BuildContext } from "../../src/cli/dockerfile/context.ts";
import { readDockerfile } from "../../src/cli/dockerfile/read.ts";
import { CliError } from "../../src/cli/errors.ts";

const folder = mkdtempSync(join(tmpdir(), "sandloft-context-"));
afterAll(() => rmSync(folder, { recursive: true }));
const FILES = {
  "a.json": "1",
  "b.json": "2",
  "src/@odd name.js": "3",
  "src/deep/x.log": "",
  "x.log": "",
  "keep.log": "",
  ".dockerignore": "\ufeff*.log\r\n!keep.log\r\n",
};
for (const [name, text] of Object.entries(FILES)) {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  writeFileSync(join(folder, name), text, { mode: 0o644 });
}
symlinkSync("/etc", join(folder, "out"));

const read = (text, given = {}) => readDockerfile(text, "Dockerfile", new BuildContext(folder), given);
const stepsOf = (lines, given) => read(`FROM default\n${lines}`, given).recipe.steps;

test("each instruction becomes what Docker would do, with CRLF too", () => {
  const text = `ARG BASE=tools
FROM \${BASE} AS only
ARG V=1
ENV HOME_DIR=/srv/v$V  NOTE="a b \\$c" PATH=/opt/bin:$PATH RAW='$V'
ENV OLD style value
WORKDIR \${HOME_DIR}
RUN echo one \\
  # a comment
  && echo "<<two"
USER user
RUN ["echo", "a \\"b\\""]
EXPOSE 8080/tcp
ENTRYPOINT ["node"]
CMD ["my server.js"]
`;
  const result = read(text, { V: "2" });
  expect(result).toMatchObject({
    base: "tools",
    recipe: {
      steps: [
        { env: { HOME_DIR: "/srv/v2", NOTE: "a b $$c", PATH: "/opt/bin:${PATH}", RAW: "$$V" }, expand: true },
        { env: { OLD: "style value" } },
        { workdir: "/srv/v2" },
        { run: ["/bin/sh", "-c", 'echo one   && echo "<<two"'], with: { V: "2" } },
        { user: "user" },
        { run: ["echo", 'a "b"'], with: { V: "2" } },
      ],
      services: [{ name: "cmd", command: "exec runuser -u user -- node 'my server.js'", cwd: "/srv/v2", port: 8080 }],
    },
    notes: [expect.stringContaining("--build-arg"), expect.stringContaining("WORKDIR and USER")],
  });
  expect(read(text.replaceAll("\n", "\r\n"), { V: "2" })).toEqual(result);
});

test("a continued line loses nothing but its last escape, and an error still names the right line", () => {
  const lines = 'RUN printf "a\\n\\\nb\\n\\ \n\nc" >f\nENV A="one \\\n  two"\nARG TARGETARCH\nRUN x';
  expect(stepsOf(lines)).toMatchObject([
    { run: ["/bin/sh", "-c", 'printf "a\\nb\\nc" >f'] },
    { env: { A: "one   two" } },
    { with: { TARGETARCH: "amd64" } },
  ]);
  expect(() => stepsOf(`${lines}\nADD a b`)).toThrow("line 10, ADD");
  expect(read("# escape=`\nFROM default\nRUN a\\`\n b").recipe.steps).toEqual([{ run: ["/bin/sh", "-c", "a\\ b"] }]);
});

test("a pattern may match nothing, if another source does", () => {
  expect(stepsOf("COPY a.json lock* ./")).toMatchObject([{ copy: { to: "/workspace/a.json" } }]);
  expect(() => stepsOf("COPY lock* ./")).toThrow("is not in");
});

test("COPY takes files, patterns and folders, less what .dockerignore names, and the same whatever their times", () => {
  expect(
    stepsOf('COPY --chown=user --chmod=755 *.json /app/\nCOPY ["a.json", "c d"]\nCOPY b.json .').map(
      ({ copy }) => copy,
    ),
  ).toEqual([
    { to: "/app/a.json", base64: "MQ==", mode: "755", owner: "user" },
    { to: "/app/b.json", base64: "Mg==", mode: "755", owner: "user" },
    { to: "/workspace/c d", name: "a.json", base64: "MQ==", mode: "644", owner: undefined },
    { to: "/workspace/b.json", base64: "Mg==", mode: "644", owner: undefined },
  ]);
  const [{ copy }] = stepsOf("COPY . /app");
  const names = execFileSync("tar", ["-tz"], { input: Buffer.from(copy.archive, "base64"), encoding: "utf8" });
  expect(
    names
      .trim()
      .split("\n")
      .map((name) => name.replace(/^\.\/|\/$/g, "")),
  ).toEqual([
    ".dockerignore",
    "a.json",
    "b.json",
    "keep.log",
    "out",
    "src",
    "src/@odd name.js",
    "src/deep",
    "src/deep/x.log",
  ]);
  utimesSync(join(folder, "a.json"), 5, 5);
  expect(stepsOf("COPY . /app")).toEqual([{ copy }]);
});

test.each([
  ["FROM other", "line 2, FROM: a recipe has one stage"],
  ["COPY --from=build /a /b", "--from is not supported"],
  ["RUN --mount=type=cache,target=/x true", "--mount is not supported"],
  ["RUN <<EOF\necho\nEOF", "here-documents"],
  ["RUN cat <<'EOF' >x\necho\nEOF", "here-documents"],
  ["ADD a.json /", "Use COPY"],
  ["HEALTHCHECK NONE", "HEALTHCHECK: it is not supported"],
  ["FORM x", "FORM: it is not supported"],
  ["COPY x.log /", ".dockerignore names it"],
  ["COPY out /x", "outside"],
  ["COPY ../../etc/passwd /x", "is not in"],
  ["COPY *.json /x", "must end in /"],
  ["WORKDIR $HOME/x", "has a variable"],
  ["ENV A=${B%x}", "can be expanded"],
  ["USER 1000:1000", "a user's name"],
  ["EXPOSE 80", "cannot have a preview"],
])("it refuses %j", (lines, cause) => {
  expect(() => stepsOf(lines)).toThrow(cause);
});

test("any text gives a recipe, or an error that names the file", () => {
  const word = fc.constantFrom(
    ..."FROM RUN COPY ENV ARG USER WORKDIR CMD EXPOSE a.json . = $ ${ } :- [ ] \" ' , \\ # -- << x".split(" "),
    " ",
    " ",
    "\n",
    "\n",
  );
  const isOrderly = (words) => {
    try {
      return Array.isArray(stepsOf(words.join("")));
    } catch (error) {
      return error instanceof CliError && error.message.startsWith("Dockerfile");
    }
  };
  void fc.assert(fc.property(fc.array(word, { maxLength: 25 }), isOrderly), { seed: 1, numRuns: 2000 });
});
