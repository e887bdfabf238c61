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
