// A model sees every line end in LF, so that is what it sends. The file's own endings stay.

export interface Replaced {
  text: string;
  count: number;
  /** Of the first match. */
  line: number;
}

/** `wanted`, with the ending that each of its lines has in `found`, or else that of the line in its place. */
function withEndingsOf(found: string, wanted: string, usual: string): string {
  const olds = found.match(/[^\n]*\n/g) ?? [];
  const endingOf = (line: string): string => (line.endsWith("\r\n") ? "\r\n" : "\n");
  const endings = Map.groupBy(olds, (line) => line.slice(0, -endingOf(line).length));
  let i = 0;
  return wanted.replace(/([^\n]*)\n/g, (whole, line: string) => {
    const old = endings.get(line)?.shift() ?? olds[i] ?? olds.at(-1);
    i++;
    return line.endsWith("\r") ? whole : line + (old ? endingOf(old) : usual);
  });
}

/** Replaces every occurrence, whichever way its lines end. Once the text has passed `most` characters, it only counts. */
export function replaceIn(file: string, oldText: string, newText: string, most = Infinity): Replaced {
  const [plain, wanted] = [file.replaceAll("\r\n", "\n"), oldText.replaceAll("\r\n", "\n")];
  let [inPlain, inFile] = [0, 0];
  const advanceTo = (position: number): number => {
    for (; inPlain < position; inPlain++) inFile += file.startsWith("\r\n", inFile) ? 2 : 1;
    return inFile;
  };
  const result = { text: "", count: 0, line: 0 };
  const lastLineStart = file.lastIndexOf("\n") + 1;
  let [done, lineEnd] = [0, -1];
  for (let at = plain.indexOf(wanted); at >= 0; at = plain.indexOf(wanted, at + wanted.length)) {
    if (result.count++ === 0) result.line = plain.slice(0, at).split("\n").length;
    if (result.text.length > most) continue;
    const [start, end] = [advanceTo(at), advanceTo(at + wanted.length)];
    if (lineEnd < end) lineEnd = file.indexOf("\n", end) + 1 || file.length + 1;
    const nearest = lineEnd > file.length ? lastLineStart : lineEnd;
    const usual = file[nearest - 2] === "\r" ? "\r\n" : "\n";
    result.text += file.slice(done, start) + withEndingsOf(file.slice(start, end), newText, usual);
    done = end;
  }
  return { ...result, text: result.text + file.slice(done) };
}
