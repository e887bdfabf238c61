export function isWithin(child: string, parent: string): boolean {
  return child === parent || child.startsWith(`${parent}/`);
}

/** An absolute path with no empty, "." or ".." part. */
export function isCanonical(text: string): boolean {
  return text.startsWith("/") && !/\/(\.\.?)?(\/|$)|\0/.test(text);
}

/** Joins without tidying: only the kernel knows where ".." leads after a symlink. */
export function resolveFrom(directory: string, path: string): string {
  if (path.startsWith("/")) return path;
  const relative = path.replace(/^(\.(\/+|$))+/, "");
  return relative === "" ? directory : `${directory.replace(/\/$/, "")}/${relative}`;
}

/** Whether a path is "~", or begins there. */
export function beginsAtHome(path: string): boolean {
  return /^~(\/|$)/.test(path);
}

/** As `resolveFrom`, with "~" for `home`. A "~" that `exists` in the directory keeps its name, since users have made such. */
export function resolveWithHome(
  directory: string,
  path: string,
  home: string,
  exists: (path: string) => boolean,
): string {
  const atHome = beginsAtHome(path) && !exists(resolveFrom(directory, "~"));
  return atHome ? resolveFrom(home, `.${path.slice(1)}`) : resolveFrom(directory, path);
}

/** An absolute path without its empty, "." and ".." parts, for where no symlink is followed. */
export function tidied(path: string): string {
  const parts: string[] = [];
  for (const part of path.split("/")) {
    if (part === "..") parts.pop();
    else if (part !== "" && part !== ".") parts.push(part);
  }
  return `/${parts.join("/")}`;
}
