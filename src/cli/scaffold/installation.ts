// Where a project's copy of the package is, and how a build of the image reaches it.
import { existsSync, lstatSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";

export const USUAL_PLACE = "node_modules/sandloft";

export interface Installation {
  /** Undefined if the package is not installed yet, as under `npx`. */
  packageRoot?: string;
  /** The build context, from the project's folder. */
  buildContext: string;
  /** The package, from the build context. */
  packageInContext: string;
}

function findPackage(dir: string): string | undefined {
  const candidate = join(dir, USUAL_PLACE);
  if (existsSync(join(candidate, "package.json"))) return candidate;
  return dirname(dir) === dir ? undefined : findPackage(dirname(dir));
}

export function findInstallation(projectDir: string): Installation {
  const packageRoot = findPackage(projectDir);
  if (!packageRoot || (packageRoot === join(projectDir, USUAL_PLACE) && !lstatSync(packageRoot).isSymbolicLink())) {
    return { packageRoot, buildContext: ".", packageInContext: USUAL_PLACE };
  }
  // A build sees nothing outside its context, so a package that is hoisted or linked has to be the context itself.
  return { packageRoot, buildContext: relative(projectDir, packageRoot).replaceAll(sep, "/"), packageInContext: "." };
}
