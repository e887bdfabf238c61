// Quotes, escapes and variables in a Dockerfile's arguments.
import { lineOf } from "../../protocol/commands.ts";

/** Null for a variable that is set, to a value which only the build can know. */
export type Variables = Map<string, string | null>;

const VARIABLE = /^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:(:?[-+])([^{}]*))?\})/;

/** A word as an `env` step with `expand` takes it: what only the build can know stays a variable, and $ is doubled. */
export function expandWord(word: string, variables: Variables, escapeCharacter: string): string {
  const literal = (text: string): string => text.replaceAll("$", () => "$$");
  let [result, quote] = ["", ""];
  for (let at = 0; at < word.length; at++) {
    const [char, next = ""] = [word[at] as string, word[at + 1]];
    const [whole, bare, braced, operator, other = ""] = (quote !== "'" && VARIABLE.exec(word.slice(at))) || [];
    if (whole) {
      const name = (bare ?? braced) as string;
      const value = variables.get(name);
      at += whole.length - 1;
      if (!operator) result += typeof value === "string" ? literal(value) : `\${${name}}`;
      else if (typeof value !== "string")
        throw new Error(`${whole} needs ${name} to be given by ARG or ENV, in so many words`);
      else {
        const isSet = value !== "" || !operator.startsWith(":");
        result +=
          isSet === operator.endsWith("+")
            ? expandWord(other, variables, escapeCharacter)
            : isSet
              ? literal(value)
              : "";
      }
    } else if (quote !== "'" && char === "$" && next === "{")
      throw new Error(`only \${NAME}, \${NAME:-x} and \${NAME:+x} can be expanded`);
    else if (char === quote || (!quote && (char === '"' || char === "'"))) quote = quote ? "" : char;
    else if (char === escapeCharacter && (!quote || (quote === '"' && `"$${escapeCharacter}`.includes(next)))) {
      result += literal(next);
      at++;
    } else result += literal(char);
  }
  if (quote) throw new Error(`a ${quote} is not closed`);
  return result;
}

/** The text of an expanded word. Nothing if it still has a variable. */
export function textOf(expanded: string): string | undefined {
  return expanded.replaceAll("$$", "").includes("$") ? undefined : expanded.replaceAll("$$", "$");
}

export function shellQuoted(word: string): string {
  return lineOf({ argv: [word] });
}
