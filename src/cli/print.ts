/** Names and labels come from sandboxes, and must not be able to drive the terminal. */
export function plain(text: string): string {
  return text.replace(/\p{Cc}/gu, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

export function table(rows: (string | number)[][]): string {
  const cells = rows.map((row) => row.map((cell) => plain(String(cell))));
  const widths =
    cells[0]?.map((_, column) => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0)) ?? [];
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

export type Json = { json?: boolean };

/** The value itself for a program, or its text for a person. */
export function show<T>(options: Json, value: T, text: (value: T) => string): void {
  const output = options.json ? JSON.stringify(value, null, 2) : text(value);
  if (output) console.log(output);
}

/** `Array.fromAsync`, which Node 20 lacks. */
export async function gathered<T>(source: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const each of source) all.push(each);
  return all;
}
