// Bundles Freshet's own code into dist/bundle/. Node takes about a millisecond to load a module, however small, and
// a run starts several processes that each need hundreds.
import { readdir, readFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { root } from './setup.js';

/** What package.json exports, by its name in the bundle. */
export const LIBRARIES = {
  index: 'src/index.ts',
  formats: 'src/formats/index.ts',
  operators: 'operators/index.ts',
  planner: 'src/planner-service/index.ts',
  rxjs: 'src/api/rxjs/index.ts',
  'rxjs/operators': 'src/api/rxjs/operators.ts',
  testing: 'src/testing/index.ts',
};

/**
 * The processes and threads that run from the bundle. List any that loads a topology: the packages that a topology
 * imports get 'freshet' from the bundle, and must share that copy with the engine.
 */
export const PROGRAMS = {
  cli: 'src/cli/main.ts',
  'local-node': 'src/server/nodes/local-node.ts',
  'user-code': 'src/server/user-code/child.ts',
  inspect: 'src/api/inspect-worker.ts',
  'bench-generator': 'src/tools/bench/generator-thread.ts',
  profile: 'src/worker/profiling/child.ts',
};

/**
 * The dependencies that every process loads, as hundreds of modules. The rest stay in node_modules. package.json pins
 * their versions, since users compile against the types of the installed copy.
 */
const INCLUDED = ['rxjs', 'tslib', 'zod'];

/** All files lie in one folder, which is how a project's vitest.config.mjs tells Freshet's code from its own. */
export const bundledPathOf = (name) => `dist/bundle/${name.replace('/', '-')}.js`;

const sources = {
  name: 'sources',
  setup(build) {
    build.onResolve({ filter: /^freshet($|\/)/ }, ({ path }) => ({
      path: join(root, LIBRARIES[path.slice('freshet/'.length) || 'index']),
    }));
    build.onResolve({ filter: /^[@a-z]/ }, ({ path, kind }) =>
      kind === 'entry-point' || INCLUDED.includes(path.split('/')[0]) ? undefined : { external: true },
    );
    build.onLoad({ filter: /\.ts$/ }, async ({ path }) => {
      const compiled = `../${relative(root, path).replaceAll('\\', '/').replace(/ts$/, 'js')}`;
      const contents = (await readFile(path, 'utf8'))
        // A module still finds the files beside its compiled form.
        .replace(/(?<!['"`])import\.meta\.url/g, `new URL('${compiled}', import.meta.url).href`)
        // esbuild matches a computed import against the names of the source files.
        .replace(/(import\(`\.[^`]*)\.js`/g, '$1.ts`');
      return { contents, loader: 'ts' };
    });
  },
};

async function licenceOf(name) {
  const folder = join(root, 'node_modules', name);
  const file = (await readdir(folder)).find((each) => each.startsWith('LICENSE'));
  return `The bundle includes ${name}, under this licence:\n\n${await readFile(join(folder, file), 'utf8')}`;
}

/** The bundle's files. The chunks come before the entry points that import them. */
export async function bundle() {
  const { build } = await import('esbuild');
  const entries = Object.entries({ ...LIBRARIES, ...PROGRAMS });
  const { outputFiles } = await build({
    absWorkingDir: root,
    entryPoints: entries.map(([name, file]) => ({ in: file, out: name.replace('/', '-') })),
    outdir: 'dist/bundle',
    write: false,
    bundle: true,
    splitting: true,
    // For 'node', RxJS offers only CommonJS, whose names `export *` cannot pass on.
    platform: 'neutral',
    format: 'esm',
    target: 'node20',
    tsconfigRaw: { compilerOptions: { verbatimModuleSyntax: true } },
    // Such an import is left as it is, which is right for the packages of a topology.
    logOverride: { 'unsupported-dynamic-import': 'silent' },
    plugins: [sources],
  });
  const isEntry = ({ path }) => entries.some(([name]) => path === join(root, bundledPathOf(name)));
  const licences = (await Promise.all(INCLUDED.map(licenceOf))).join('\n\n');
  return [...outputFiles, { path: join(root, 'dist/bundle/LICENSES.txt'), text: licences }]
    .toSorted((a, b) => isEntry(a) - isEntry(b))
    .map(({ path, text }) => ({ path: relative(root, path), text }));
}
