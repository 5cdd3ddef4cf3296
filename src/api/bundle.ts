// A topology file and everything that it imports, as one module that any node can load.
import { existsSync, readFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { dirname, join, relative, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { BuildFailure, Plugin } from 'esbuild';
import { Serial } from '../platform/async.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { Topology } from './graph.js';
import { inspectBundle } from './inspect-thread.js';
import { type Findings, withFindings } from './inspect.js';
import { validate } from './validate.js';

const MAX_BUNDLE_BYTES = 64 * 2 ** 20;

/** One copy of these must serve the engine and the topology alike. */
const PROVIDED = /^(freshet|rxjs)(\/|$)/;
const NATIVE_TOOLING = /^(bindings|node-gyp-build|prebuild-install|node-addon-api|nan|detect-libc)|-linux-/;
/** A topology gets the durable forms of RxJS's operators. */
const DURABLE = /^rxjs(\/operators)?$/;
const EXTERNAL = 'freshet-external:';

export interface Bundle {
  /** The path on the machine that made it. */
  file: string;
  code: string;
  /** As JSON, without the sources' text. */
  sourceMap?: string;
  /** Packages that each node must have installed. */
  externals: string[];
  /** What its steps' RxJS operators keep, once that is known. */
  findings?: Findings;
}

function isNative(specifier: string, importer: string): boolean {
  const name = /^(@[^/]+\/)?[^/]+/.exec(specifier)![0];
  const folders = createRequire(join(importer, 'any.js')).resolve.paths(name) ?? [];
  const manifest = folders.map((folder) => join(folder, name, 'package.json')).find(existsSync);
  if (!manifest) return false;
  const about = JSON.parse(readFileSync(manifest, 'utf8')) as Record<string, object | undefined>;
  const needs = Object.keys({ ...about.dependencies, ...about.optionalDependencies });
  return !!about.gypfile || needs.some((need) => NATIVE_TOOLING.test(need));
}

function leaveOut(externals: Set<string>): Plugin {
  return {
    name: 'externals',
    setup: (build) =>
      build.onResolve({ filter: /^[@\w]/ }, ({ path, resolveDir, kind }) => {
        if (kind === 'entry-point' || isBuiltin(path)) return undefined;
        if (!PROVIDED.test(path) && !isNative(path, resolveDir)) return undefined;
        externals.add(path);
        return { path: EXTERNAL + path, external: true };
      }),
  };
}

function explain(file: string, error: unknown): FreshetError {
  const [first] = (error as Partial<BuildFailure>).errors ?? [];
  const place = first?.location
    ? `${first.location.file}:${first.location.line}:${first.location.column + 1}`
    : file;
  return new FreshetError(`${place}: ${first?.text ?? messageOf(error)}`);
}

/** Each build ends by stopping esbuild's one process, which would fail another that is under way. */
const builds = new Serial();

/** `sources` are the files that went into it. */
export function bundleFile(path: string): Promise<{ bundle: Bundle; sources: string[] }> {
  return builds.run(() => buildBundle(path));
}

async function buildBundle(path: string): Promise<{ bundle: Bundle; sources: string[] }> {
  const file = resolve(path);
  const externals = new Set<string>();
  const esbuild = await import('esbuild');
  try {
    const { outputFiles, metafile } = await esbuild.build({
      entryPoints: [file],
      bundle: true,
      write: false,
      // It is never written, but the paths in the map are relative to it.
      outfile: 'topology.js',
      sourcemap: 'external',
      sourcesContent: false,
      metafile: true,
      platform: 'node',
      format: 'esm',
      target: 'node20',
      logLevel: 'silent',
      loader: { '.csv': 'binary', '.tsv': 'binary', '.txt': 'binary' },
      define: { 'import.meta.url': JSON.stringify(pathToFileURL(file).href) },
      // Bundled CommonJS packages still require Node's own modules.
      banner: {
        js: "const require = process.getBuiltinModule('module').createRequire(process.cwd() + '/');",
      },
      plugins: [leaveOut(externals)],
    });
    const textOf = (ending: string): string => outputFiles.find(({ path }) => path.endsWith(ending))!.text;
    const [code, sourceMap] = [textOf('.js'), textOf('.js.map')];
    if (code.length > MAX_BUNDLE_BYTES)
      throw new Error(`with its imports it is over ${MAX_BUNDLE_BYTES / 2 ** 20} MB`);
    const sources = Object.keys(metafile.inputs).map((source) => resolve(source));
    return { bundle: { file, code, sourceMap, externals: [...externals].sort() }, sources };
  } catch (error) {
    throw explain(path, error);
  } finally {
    await esbuild.stop();
  }
}

function locate(name: string, { file }: Bundle): string {
  const here = import.meta.url;
  for (const from of PROVIDED.test(name)
    ? [here]
    : [join(dirname(file), 'any.js'), resolve('any.js'), here]) {
    try {
      return createRequire(from).resolve(DURABLE.test(name) ? `freshet/${name}` : name);
    } catch {
      continue;
    }
  }
  throw new FreshetError(
    `the package "${name}" is not installed here, and cannot be sent because it has native code`,
  );
}

/** What stack traces call the bundle's code. */
export const urlInStacks = ({ file }: Bundle): string => encodeURI(relative('.', file));

/** Runs the bundle, and gives the topology that it exports. The first load adds the bundle's `findings`. */
export async function loadBundle(bundle: Bundle): Promise<Topology> {
  const topology = await importBundle(bundle);
  bundle.findings ??= await inspectBundle(bundle, topology);
  return withFindings(topology, bundle.findings);
}

/** As `loadBundle`, but the steps do not yet have the state that their RxJS operators need. */
export async function importBundle(bundle: Bundle): Promise<Topology> {
  let { code } = bundle;
  for (const name of bundle.externals) {
    const path = locate(name, bundle);
    code = code
      .replaceAll(`require("${EXTERNAL}${name}")`, () => `require(${JSON.stringify(path)})`)
      .replaceAll(`"${EXTERNAL}${name}"`, () => JSON.stringify(pathToFileURL(path).href));
  }
  const shown = relative('.', bundle.file);
  const source = Buffer.from(`${code}\n//# sourceURL=${urlInStacks(bundle)}`).toString('base64');
  try {
    const { default: exported } = (await import(`data:text/javascript;base64,${source}`)) as {
      default?: Topology;
    };
    if (exported?.kind === 'topology') return validate(exported);
    throw new Error('it needs a default export: export default topology(name, (t) => { … })');
  } catch (error) {
    throw new FreshetError(
      `${shown}: ${messageOf(error).replace(/data:text\/javascript\S*/g, 'the topology')}`,
    );
  }
}
