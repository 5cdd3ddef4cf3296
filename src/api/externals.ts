// The packages that stay out of a topology's bundle, and that each node loads from its own disk.
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { dirname, join, relative, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Metafile, Plugin, transform } from 'esbuild';
import { z } from 'zod';
import { codeOf, FreshetError, messageOf } from '../platform/errors.js';
import { parseJsonFile } from '../platform/json.js';
import { describeIssues } from './declaration.js';

/** The engine and the topology must share one copy of these packages. */
const PROVIDED = /^(freshet|rxjs)(\/|$)/;
/** A topology gets the durable forms of RxJS's operators. */
const DURABLE = /^rxjs(\/operators)?$/;
const NATIVE_TOOLING = /^(bindings|node-gyp-build|prebuild-install|node-addon-api|nan|detect-libc)|-linux-/;
/** The ways in which code finds the files beside it. */
const OWN_PATH =
  /\b(__dirname|__filename|require\.resolve|(?<!createRequire\w*\()import\.meta\.(url|dirname|filename|resolve))\b/;
const BARE = /^[@\w]/;
const EXTERNAL = 'freshet-external:';
/** The namespace of the modules that stand in for CommonJS packages. */
export const COMMONJS = 'freshet-commonjs';

export interface Externals {
  /** What the bundle imports from packages that each node must have installed. */
  externals: string[];
  /** For those that `require` cannot find, as they export to `import` alone: the file within the package. */
  entries?: Record<string, string>;
}

interface Manifest {
  type?: string;
  gypfile?: boolean;
  dependencies?: object;
  optionalDependencies?: object;
}

const settingsSchema = z.object({ freshet: z.strictObject({ external: z.array(z.string()) }).optional() });

const packageOf = (specifier: string): string => /^(@[^/]+\/)?[^/]+/.exec(specifier)![0];
const requireIn = (folder: string): NodeJS.Require => createRequire(join(folder, 'any.js'));

function packageFolder(specifier: string, from: string): string | undefined {
  const name = packageOf(specifier);
  const folders = (requireIn(from).resolve.paths(name) ?? []).map((folder) => join(folder, name));
  return folders.find((folder) => existsSync(join(folder, 'package.json')));
}

function nearestManifest(folder: string): string | undefined {
  const path = join(folder, 'package.json');
  if (existsSync(path)) return path;
  return folder === dirname(folder) ? undefined : nearestManifest(dirname(folder));
}

const readManifest = (path: string): Manifest => parseJsonFile(readFileSync(path)) as Manifest;

function isNative(specifier: string, from: string): boolean {
  const folder = packageFolder(specifier, from);
  if (!folder) return false;
  const { gypfile, dependencies, optionalDependencies } = readManifest(join(folder, 'package.json'));
  const needs = Object.keys({ ...dependencies, ...optionalDependencies });
  return !!gypfile || needs.some((need) => NATIVE_TOOLING.test(need));
}

function isCommonJs(file: string): boolean {
  if (!file.endsWith('.js')) return !file.endsWith('.mjs');
  const manifest = nearestManifest(dirname(file));
  return !manifest || readManifest(manifest).type !== 'module';
}

/** The packages under `freshet.external` in the package.json of the topology's project. */
export function listedPackages(file: string): string[] {
  const path = nearestManifest(dirname(file));
  if (!path) return [];
  try {
    return settingsSchema.parse(readManifest(path)).freshet?.external ?? [];
  } catch (error) {
    throw new Error(`${path}: ${error instanceof z.ZodError ? describeIssues(error) : messageOf(error)}`, {
      cause: error,
    });
  }
}

/**
 * The packages that the topology imports and that cannot work in a bundle: they lead to code that looks for the files
 * beside it, or to one of the `broken` files, which esbuild cannot bundle.
 */
export async function unfitPackages(
  { inputs, outputs }: Metafile,
  broken: string[],
  minify: typeof transform,
): Promise<string[]> {
  const usesOwnPath = async (file: string): Promise<boolean> => {
    const code = /\.[cm]?js$/.test(file) && existsSync(file) ? readFileSync(file, 'utf8') : '';
    // Minifying takes out the comments, which may only mention such a name.
    const options = { minifyWhitespace: true, legalComments: 'none' } as const;
    return OWN_PATH.test(code) && OWN_PATH.test((await minify(code, options)).code);
  };
  const importsOf = (file: string) => inputs[file]?.imports.filter(({ external }) => !external) ?? [];

  const ownFiles = new Set(Object.values(outputs).flatMap(({ entryPoint }) => entryPoint ?? []));
  const packageFiles = new Map<string, Set<string>>();
  for (const file of ownFiles) {
    for (const { path, original = path } of importsOf(file)) {
      const isPackage = BARE.test(original) && packageFolder(original, dirname(resolve(file)));
      // Node cannot load TypeScript, so a linked package that is written in it counts as the project's own code.
      if (!isPackage || /\.[cm]?tsx?$/.test(path)) ownFiles.add(path);
      else
        packageFiles.set(
          packageOf(original),
          (packageFiles.get(packageOf(original)) ?? new Set<string>()).add(path),
        );
    }
  }

  const found: string[] = [];
  for (const [name, files] of packageFiles) {
    for (const file of files) {
      if (broken.includes(resolve(file)) || (await usesOwnPath(file))) {
        found.push(name);
        break;
      }
      for (const { path } of importsOf(file)) files.add(path);
    }
  }
  return found;
}

/** Leaves out Freshet's packages, native ones and `packages`, and notes each import of them in `found`. */
export function externalsPlugin(packages: readonly string[], found: Required<Externals>): Plugin {
  const external = (specifier: string) => {
    if (!found.externals.includes(specifier)) found.externals.push(specifier);
    return { path: EXTERNAL + specifier, external: true };
  };
  return {
    name: 'externals',
    setup(build) {
      build.onResolve({ filter: BARE }, async ({ path, resolveDir, kind, namespace, pluginData }) => {
        if (kind === 'entry-point' || isBuiltin(path) || pluginData === EXTERNAL) return undefined;
        if (namespace === COMMONJS || PROVIDED.test(path)) return external(path);
        const folder = packageFolder(path, resolveDir);
        if (!packages.includes(packageOf(path)) && !isNative(path, resolveDir)) return undefined;
        // A package's data, such as a .csv file, is still bundled.
        if (/\.(csv|tsv|txt)$/.test(path)) return undefined;
        try {
          if (isCommonJs(requireIn(resolveDir).resolve(path))) return { path, namespace: COMMONJS };
        } catch {
          const entry = await build.resolve(path, { resolveDir, kind, pluginData: EXTERNAL });
          if (folder && entry.path) found.entries[path] = relative(realpathSync(folder), entry.path);
        }
        return external(path);
      });
      // Node's `import` sees only some of a CommonJS module's exports. Through `require`, esbuild gives them all.
      build.onLoad({ filter: /./, namespace: COMMONJS }, ({ path }) => ({
        contents: `module.exports = require(${JSON.stringify(path)});`,
      }));
    },
  };
}

/** The folders of the topologies that this process has loaded, newest first. */
let projects: string[] = [];

/**
 * The path of a package that a part needs and that Freshet does not install, without loading it. Looks in the topology's
 * project, the current folder and Freshet's own. Throws an error that says what to install, with `version` if given.
 */
export function findPackage(name: string, version?: string): string {
  const from = [...projects, resolve(), import.meta.dirname].find((folder) => packageFolder(name, folder));
  if (from) return requireIn(from).resolve(name);
  const install = `npm install ${version ? `${name}@${version}` : name}`;
  throw new FreshetError(`the package "${name}" is not installed here: run \`${install}\` in your project`);
}

function locate(specifier: string, file: string, entry: string | undefined): string {
  const here = import.meta.dirname;
  for (const from of PROVIDED.test(specifier) ? [here] : [dirname(file), resolve(), here]) {
    try {
      return requireIn(from).resolve(DURABLE.test(specifier) ? `freshet/${specifier}` : specifier);
    } catch (error) {
      if (entry && codeOf(error) === 'ERR_PACKAGE_PATH_NOT_EXPORTED')
        return join(packageFolder(specifier, from)!, entry);
    }
  }
  throw new FreshetError(
    `the package "${specifier}" is not installed here, and is not sent with the topology: run \`npm install ${packageOf(specifier)}\` in ${resolve()}`,
  );
}

/**
 * A bundle's code, with the path on this machine of each package that it leaves out. `packages` has the URLs of those
 * that Freshet does not provide.
 */
export function linkExternals(bundle: Externals & { file: string; code: string }): {
  code: string;
  packages: string[];
} {
  projects = [...new Set([dirname(bundle.file), ...projects])];
  let { code } = bundle;
  const packages: string[] = [];
  for (const name of bundle.externals) {
    const path = locate(name, bundle.file, bundle.entries?.[name]);
    const url = pathToFileURL(path).href;
    if (!PROVIDED.test(name)) packages.push(url);
    code = code
      .replaceAll(`require("${EXTERNAL}${name}")`, () => `require(${JSON.stringify(path)})`)
      .replaceAll(`"${EXTERNAL}${name}"`, () => JSON.stringify(url));
  }
  return { code, packages };
}
