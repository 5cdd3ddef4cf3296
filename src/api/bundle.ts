// A topology file and everything that it imports, as one module that any node can load and unload.
import { once } from 'node:events';
import { SourceMap, type SourceMapPayload } from 'node:module';
import { dirname, join, relative, resolve } from 'node:path';
import { unescape } from 'node:querystring';
import { pathToFileURL } from 'node:url';
import { Worker } from 'node:worker_threads';
import type * as Esbuild from 'esbuild';
import type { BuildFailure, Plugin } from 'esbuild';
import { Serial } from '../platform/async.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import { changeTimeOf } from '../platform/change-time.js';
import { PACKAGE_ROOT } from '../platform/installation.js';
import {
  COMMONJS,
  type Externals,
  externalsPlugin,
  linkExternals,
  listedPackages,
  unfitPackages,
} from './externals.js';
import type { OperatorStep, Topology } from './graph.js';
import { type PipeFindings, uninspected, withFindings } from './inspect.js';
import { type Namespace, runModule } from './module-function.js';
import { RXJS_STEP } from './parts.js';
import { TimerScope } from './timer-scope.js';
import { validate } from './validate.js';

const MAX_BUNDLE_BYTES = 64 * 2 ** 20;
const INSPECT_WORKER = join(PACKAGE_ROOT, 'dist/src/api/inspect-worker.js');
const INSPECT_TIMEOUT_MS = 30_000;
/** Enough to reach the topology's own code from deep inside a package. */
const STACK_FRAMES = { usual: Error.stackTraceLimit, loading: 100 };

export interface Bundle extends Externals {
  /** The topology file's path on the machine that made the bundle. */
  file: string;
  code: string;
  /** As JSON, without the sources' text. */
  sourceMap?: string;
  /** The state that the steps' RxJS operators need. The first `loadBundle` fills this in. */
  findings?: PipeFindings;
}

interface Build {
  bundle: Bundle;
  /** The files that went into the bundle. */
  sources: string[];
  /** When each of them had last changed, just before it was read. */
  changedAt: Map<string, number | undefined>;
}

function changeTimesPlugin(changedAt: Build['changedAt']): Plugin {
  return {
    name: 'change times',
    setup: (build) =>
      build.onLoad(
        { filter: /./, namespace: 'file' },
        ({ path }) => void changedAt.set(path, changeTimeOf(path)),
      ),
  };
}

function emptyFilesPlugin(files: string[]): Plugin {
  return {
    name: 'empty files',
    setup: (build) =>
      build.onLoad({ filter: /./ }, ({ path }) =>
        files.includes(path) ? { contents: 'module.exports = {};' } : undefined,
      ),
  };
}

/** The files of packages that a build failed on, as it does on the import of an optional package that is absent. */
function packageFilesIn(error: unknown): string[] {
  const { errors = [] } = error as Partial<BuildFailure>;
  return errors.flatMap(({ location }) =>
    location?.file.includes('node_modules/') ? resolve(location.file) : [],
  );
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

/** `entry` is code that imports the file, and exports a topology in its place. */
export function bundleFile(path: string, entry?: string): Promise<Build> {
  return builds.run(() => buildBundle(path, entry));
}

async function buildBundle(path: string, entry: string | undefined): Promise<Build> {
  const file = resolve(path);
  const input = { file, entry };
  const esbuild = await import('esbuild');
  try {
    const listed = listedPackages(file);
    let broken: string[] = [];
    const whole = await buildWithout(listed, input, esbuild).catch((error: unknown) => {
      broken = packageFilesIn(error);
      if (broken.length === 0) throw error;
      // This build only shows which of the topology's imports lead to those files.
      return buildWithout(listed, input, esbuild, [emptyFilesPlugin(broken)]);
    });
    const unfit = await unfitPackages(whole.metafile, broken, esbuild.transform);
    const isFinal = broken.length === 0 && unfit.length === 0;
    const { bundle, changedAt } = isFinal ? whole : await buildWithout([...listed, ...unfit], input, esbuild);
    if (bundle.code.length > MAX_BUNDLE_BYTES)
      throw new Error(`with its imports it is over ${MAX_BUNDLE_BYTES / 2 ** 20} MB`);
    return { bundle, changedAt, sources: [...changedAt.keys()] };
  } catch (error) {
    throw buildError(path, error);
  } finally {
    await esbuild.stop();
  }
}

async function buildWithout(
  packages: string[],
  { file, entry }: { file: string; entry: string | undefined },
  esbuild: typeof Esbuild,
  plugins: Plugin[] = [],
) {
  const found: Required<Externals> = { externals: [], entries: {} };
  const changedAt: Build['changedAt'] = new Map();
  const { outputFiles, metafile } = await esbuild.build({
    ...(entry ? { stdin: { contents: entry, resolveDir: dirname(file) } } : { entryPoints: [file] }),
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
    plugins: [externalsPlugin(packages, found), changeTimesPlugin(changedAt), ...plugins],
  });
  const textOf = (ending: string): string => outputFiles.find(({ path }) => path.endsWith(ending))!.text;
  const [code, sourceMap] = [textOf('.js'), textOf('.js.map')];
  found.externals.sort();
  return { bundle: { file, code, sourceMap, ...found }, changedAt, metafile };
}

/** What stack traces call the bundle's code. */
export const urlInStacks = ({ file }: Bundle): string => encodeURI(relative('.', file));

/** Where `error` was thrown, as `file:line:column`. The project's own code is preferred to a package's. */
export function placeOf(error: unknown, bundle: Bundle): string | undefined {
  if (!(error instanceof Error) || !bundle.sourceMap) return undefined;
  const map = new SourceMap(JSON.parse(bundle.sourceMap) as SourceMapPayload);
  const frames = String(error.stack)
    .split(`${urlInStacks(bundle)}:`)
    .slice(1);
  const places = frames.flatMap((frame) => {
    const [, line, column = 1] = /^(\d+)(?::(\d+))?/.exec(frame) ?? [];
    if (!line) return [];
    const entry = map.findEntry(Number(line) - 1, Number(column) - 1);
    if (!('originalSource' in entry) || entry.originalSource.startsWith(COMMONJS)) return [];
    return `${unescape(entry.originalSource)}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
  });
  return places.find((place) => !place.includes('node_modules/')) ?? places[0];
}

const instances = new WeakMap<Bundle, { topology: Promise<Topology>; timers: TimerScope }>();

/**
 * Runs the bundle, unless this very object is loaded already, and returns the topology that it exports. Two bundles
 * never share their variables, even if their code is equal.
 */
export function loadBundle(bundle: Bundle): Promise<Topology> {
  if (instances.has(bundle)) return instances.get(bundle)!.topology;
  const timers = new TimerScope();
  const topology = importBundle(bundle, timers).then(async (imported) =>
    withFindings(imported, (bundle.findings ??= await inspectBundle(bundle, imported))),
  );
  instances.set(bundle, { topology, timers });
  topology.catch(() => unloadBundle(bundle));
  return topology;
}

/** Ends the timers that the bundle's code has started. The code is then collected once nothing uses its topology. */
export function unloadBundle(bundle: Bundle): void {
  instances.get(bundle)?.timers.close();
  instances.delete(bundle);
}

/** Runs the bundle. The steps do not yet have the state that their RxJS operators need. */
export async function importBundle(bundle: Bundle, timers = new TimerScope()): Promise<Topology> {
  const { code, packages } = linkExternals(bundle);
  Error.stackTraceLimit = STACK_FRAMES.loading;
  try {
    const exported = (await runModule(code, {
      url: urlInStacks(bundle),
      globals: timers.globals,
      load: async (specifier, options) =>
        timers.moduleFor(specifier) ?? ((await import(specifier, options)) as Namespace),
      hasLiveBindings: (specifier) => packages.includes(specifier),
    })) as Topology | undefined;
    if (exported?.kind === 'topology') return validate(exported);
    throw new Error('it needs a default export: export default topology(name, (t) => { … })');
  } catch (error) {
    const place = placeOf(error, bundle) ?? relative('.', bundle.file);
    throw new FreshetError(`${place}: ${messageOf(error)}`);
  } finally {
    Error.stackTraceLimit = STACK_FRAMES.usual;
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
