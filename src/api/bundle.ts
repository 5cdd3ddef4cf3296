// A topology file and everything that it imports, as one module that any node can load.
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { dirname, join, relative, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Worker } from 'node:worker_threads';
import type { BuildFailure, Plugin } from 'esbuild';
import { Serial } from '../platform/async.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import { PACKAGE_ROOT } from '../platform/installation.js';
import type { OperatorStep, Topology } from './graph.js';
import { type PipeFindings, uninspected, withFindings } from './inspect.js';
import { RXJS_STEP } from './parts.js';
import { validate } from './validate.js';

const MAX_BUNDLE_BYTES = 64 * 2 ** 20;
const INSPECT_WORKER = join(PACKAGE_ROOT, 'dist/src/api/inspect-worker.js');
const INSPECT_TIMEOUT_MS = 30_000;

/** The engine and the topology must share one copy of these packages. */
const PROVIDED = /^(freshet|rxjs)(\/|$)/;
const NATIVE_TOOLING = /^(bindings|node-gyp-build|prebuild-install|node-addon-api|nan|detect-libc)|-linux-/;
/** A topology gets the durable forms of RxJS's operators. */
const DURABLE = /^rxjs(\/operators)?$/;
const EXTERNAL = 'freshet-external:';

export interface Bundle {
  /** The topology file's path on the machine that made the bundle. */
  file: string;
  code: string;
  /** As JSON, without the sources' text. */
  sourceMap?: string;
  /** Packages that each node must have installed. */
  externals: string[];
  /** The state that the steps' RxJS operators need. The first `loadBundle` fills this in. */
  findings?: PipeFindings;
}

function isNative(specifier: string, importer: string): boolean {
  const name = /^(@[^/]+\/)?[^/]+/.exec(specifier)![0];
  const folders = createRequire(join(importer, 'any.js')).resolve.paths(name) ?? [];
  const manifest = folders.map((folder) => join(folder, name, 'package.json')).find(existsSync);
  if (!manifest) return false;
  const fields = JSON.parse(readFileSync(manifest, 'utf8')) as Record<string, object | undefined>;
  const needs = Object.keys({ ...fields.dependencies, ...fields.optionalDependencies });
  return !!fields.gypfile || needs.some((need) => NATIVE_TOOLING.test(need));
}

function externalsPlugin(externals: Set<string>): Plugin {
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

function buildError(file: string, error: unknown): FreshetError {
  const [first] = (error as Partial<BuildFailure>).errors ?? [];
  const place = first?.location
    ? `${first.location.file}:${first.location.line}:${first.location.column + 1}`
    : file;
  return new FreshetError(`${place}: ${first?.text ?? messageOf(error)}`);
}

/** Builds run one at a time, because each ends by stopping esbuild's shared process. */
const builds = new Serial();

/** Bundles a topology file. `sources` are the files that went into the bundle. */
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
      // This file is never written, but the paths in the source map are relative to it.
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
      plugins: [externalsPlugin(externals)],
    });
    const textOf = (ending: string): string => outputFiles.find(({ path }) => path.endsWith(ending))!.text;
    const [code, sourceMap] = [textOf('.js'), textOf('.js.map')];
    if (code.length > MAX_BUNDLE_BYTES)
      throw new Error(`with its imports it is over ${MAX_BUNDLE_BYTES / 2 ** 20} MB`);
    const sources = Object.keys(metafile.inputs).map((source) => resolve(source));
    return { bundle: { file, code, sourceMap, externals: [...externals].sort() }, sources };
  } catch (error) {
    throw buildError(path, error);
  } finally {
    await esbuild.stop();
  }
}

function resolveExternal(name: string, { file }: Bundle): string {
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

/** Runs the bundle and returns the topology that it exports. */
export async function loadBundle(bundle: Bundle): Promise<Topology> {
  const topology = await importBundle(bundle);
  bundle.findings ??= await inspectBundle(bundle, topology);
  return withFindings(topology, bundle.findings);
}

/** As `loadBundle`, but the steps do not yet have the state that their RxJS operators need. */
export async function importBundle(bundle: Bundle): Promise<Topology> {
  let { code } = bundle;
  for (const name of bundle.externals) {
    const path = resolveExternal(name, bundle);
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

/** Whether the operator's code is in the bundle. Shipped operators declare their state, and need no inspection. */
function isUserDefined({ operator }: OperatorStep, { code }: Bundle): boolean {
  const builds = Object.values(operator.implementations).map(({ build }) => String(build));
  return (
    operator.name === RXJS_STEP ||
    builds.some((build) => code.includes(build) || build.endsWith('[native code] }'))
  );
}

/**
 * Inspects the pipes in a thread, so that any timer or connection that building them starts ends with it. If the thread
 * fails, nothing is found, and a node later refuses any pipe that needs undeclared state.
 */
async function inspectBundle(bundle: Bundle, topology: Topology): Promise<PipeFindings> {
  const steps = uninspected(topology).filter((step) => isUserDefined(step, bundle));
  if (steps.length === 0) return {};
  const workerData = { bundle, steps: steps.map(({ name }) => name) };
  const worker = new Worker(INSPECT_WORKER, { workerData, execArgv: [], stdout: true, stderr: true });
  const ended = new AbortController();
  const timer = setTimeout(() => ended.abort(), INSPECT_TIMEOUT_MS);
  worker.on('error', () => {}).on('exit', () => ended.abort());
  try {
    return ((await once(worker, 'message', { signal: ended.signal })) as [PipeFindings])[0];
  } catch {
    return {};
  } finally {
    clearTimeout(timer);
    await worker.terminate();
  }
}
