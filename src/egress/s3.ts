// As much of S3's wire format as a mount needs.

/** One request, for a whole bucket if `key` is empty. */
export interface S3Call {
  method: string;
  key: string;
  query: URLSearchParams;
  headers: Headers;
  body: ReadableStream<Uint8Array> | null;
  /** The key to copy from, in the same bucket. */
  source?: string;
}

const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

export function escapeXml(text: string): string {
  return text.replace(/[&<>\r]/g, (sign) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[sign] ?? "&#13;");
}

export function unescapeXml(text: string): string {
  return text.replace(/&(#?)(\w+);/g, (whole, isNumber, name) =>
    isNumber ? String.fromCodePoint(Number(`0${name}`)) : (ENTITIES[name] ?? whole),
  );
}

/** The text of each element of that name. */
export function textsIn(xml: string, name: string): string[] {
  return Array.from(xml.matchAll(new RegExp(`<${name}>([^<]*)</${name}>`, "g")), ([, text = ""]) => unescapeXml(text));
}

type Fields = { [name: string]: string | number | boolean | undefined | Fields[] };

function elementsOf(fields: Fields): string {
  const all = Object.entries(fields).flatMap(([name, value]) =>
    (Array.isArray(value) ? value.map(elementsOf) : value === undefined ? [] : [escapeXml(String(value))]).map(
      (inner) => `<${name}>${inner}</${name}>`,
    ),
  );
  return all.join("");
}

export function xmlReply(root: string, fields: Fields, status = 200): Response {
  const namespace = root === "Error" ? "" : ' xmlns="http://s3.amazonaws.com/doc/2006-03-01/"';
  const text = `<?xml version="1.0" encoding="UTF-8"?>\n<${root}${namespace}>${elementsOf(fields)}</${root}>`;
  return new Response(text, { status, headers: { "content-type": "application/xml" } });
}

export function s3Error(status: number, Code: string, Message: string): Response {
  return xmlReply("Error", { Code, Message }, status);
}
