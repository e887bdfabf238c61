import type { JSX } from "preact";
import { useLoad } from "./hooks.ts";
import { Empty, Show } from "./parts.tsx";

const LOG_CHARACTERS = 100_000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: it matches the escape that begins a colour code.
const COLOUR_CODE = /\x1b\[[\d;?]*[A-Za-z]/g;

const TITLES = { stdout: "Output", stderr: "Error output", log: "Build log" };
type Streams = Partial<Record<keyof typeof TITLES, string>>;

/** The end of what `name` has printed, kept up to date. */
export function Log({ name, load }: { name: string; load(): Promise<Streams> }): JSX.Element {
  function sectionsOf(streams: Streams): JSX.Element[] | JSX.Element {
    const sections = Object.entries(TITLES).flatMap(([stream, title]) => {
      const text = streams[stream as keyof Streams];
      return text ? (
        <section key={stream}>
          <h2>
            {title} of <span class="mono">{name}</span>
          </h2>
          <div class="card log">
            <pre>{text.slice(-LOG_CHARACTERS).replace(COLOUR_CODE, "")}</pre>
          </div>
        </section>
      ) : (
        []
      );
    });
    return sections.length > 0 ? sections : <Empty>{name} has printed nothing.</Empty>;
  }
  return <Show of={useLoad(name, load, 1500)}>{sectionsOf}</Show>;
}
