export { SandboxAddon } from "./addon.ts";
export type * from "./types.ts";
