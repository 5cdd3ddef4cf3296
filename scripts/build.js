// Builds dist/, which has Freshet's code in two forms:
// - Each source file compiled by itself, for tests and benchmarks, which import any module. Other files are copied.
// - dist/bundle/, which starts faster. The command line, its nodes and users' imports get this form.
// It builds what has changed. With --full it builds everything, and removes whatever else is in dist/.
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { bundle, bundledPathOf, LIBRARIES, PROGRAMS } from './bundle.js';
import { root } from './setup.js';

// The benchmarks use the test kit. Only the first two folders are in the package.
const FOLDERS = ['src', 'operators', 'simulation', 'bench', 'test/support'];
const IN_BUNDLE = /^(src|operators)\b/;
const full = process.argv.includes('--full');

const targetOf = (file) => join('dist', file.replace(/\.ts$/, '.js'));

function* filesIn(folder) {
  if (!existsSync(join(root, folder))) return;
  for (const entry of readdirSync(join(root, folder), { withFileTypes: true })) {
    if (entry.name === 'node_modules' || entry.name === 'results') continue;
    const path = join(folder, entry.name);
    if (entry.isDirectory()) yield* filesIn(path);
    else yield path;
  }
}

const changedAt = (file) => statSync(join(root, file), { throwIfNoEntry: false })?.mtimeMs;
const isFresh = (target, inputs) => !full && changedAt(target) > Math.max(...inputs.map(changedAt));
const written = new Set();

function write(file, content) {
  const target = join(root, file);
  mkdirSync(dirname(target), { recursive: true });
  // Renamed into place, because two commands may be building at once.
  const draft = `${target}.${process.pid}`;
  writeFileSync(draft, content, { mode: content.slice(0, 2) === '#!' ? 0o755 : 0o644 });
  renameSync(draft, target);
  written.add(file);
}

async function compile(file) {
  const source = readFileSync(join(root, file));
  if (!file.endsWith('.ts')) return source;
  const { transform } = await import('esbuild');
  const tsconfigRaw = { compilerOptions: { verbatimModuleSyntax: true } };
  return (await transform(source, { loader: 'ts', target: 'node20', sourcefile: file, tsconfigRaw })).code;
}

/** A program keeps its path in dist/, as a file that starts its bundled form. */
function launcher(name, file) {
  const path = posix.relative(posix.dirname(`dist/${file}`), bundledPathOf(name));
  return `#!/usr/bin/env node\nimport '${path}';\n`;
}

/** Makes 'freshet' mean the form in `folder` to the files there, so that no process loads both forms. */
function writeManifest(folder, pathOf) {
  const exports = Object.fromEntries(
    Object.keys(LIBRARIES).map((name) => [
      name === 'index' ? '.' : `./${name}`,
      `./${posix.relative(folder, pathOf(name))}`,
    ]),
  );
  write(join(folder, 'package.json'), JSON.stringify({ name: 'freshet', type: 'module', exports }, null, 2));
}

const sources = FOLDERS.flatMap((folder) => [...filesIn(folder)]).filter((file) => !file.endsWith('.d.ts'));
const programs = Object.values(PROGRAMS).map((file) => join(file));
const changed = sources.filter((file) => !programs.includes(file) && !isFresh(targetOf(file), [file]));
await Promise.all(changed.map(async (file) => write(targetOf(file), await compile(file))));

if (
  !isFresh('dist/package.json', [
    'scripts/bundle.js',
    'package.json',
    ...sources.filter((file) => IN_BUNDLE.test(file)),
  ])
) {
  // A chunk's name is its hash. Old ones stay until a full build, because a running process may yet import them.
  for (const { path, text } of await bundle()) write(path, text);
  for (const [name, file] of Object.entries(PROGRAMS)) write(targetOf(file), launcher(name, file));
  writeManifest('dist/bundle', bundledPathOf);
  // Written last, so that its time says when the bundle was last whole.
  writeManifest('dist', (name) => `dist/${LIBRARIES[name].replace(/ts$/, 'js')}`);
}

if (full)
  for (const file of filesIn('dist')) if (!written.has(file)) rmSync(join(root, file), { force: true });
