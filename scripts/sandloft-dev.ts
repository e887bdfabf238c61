// What `sandloft dev` runs, once it has a current Node.
import { dev } from "./dev.ts";

process.exitCode = await dev({ projectDir: process.cwd(), args: process.argv.slice(2) });
