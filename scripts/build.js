// Compiles each changed source file into dist/, and copies the other files beside them.
// With --full it compiles them all, and removes whatever else is in dist/.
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
import { dirname, join } from 'node:path';
import { root } from './setup.js';

// The benchmarks use the test kit. Only the first two folders are in the package.
const FOLDERS = ['src', 'operators', 'simulation', 'bench', 'test/support'];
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

async function compile(file) {
  const source = readFileSync(join(root, file));
  if (!file.endsWith('.ts')) return source;
  const { transform } = await import('esbuild');
  const tsconfigRaw = { compilerOptions: { verbatimModuleSyntax: true } };
  return (await transform(source, { loader: 'ts', target: 'node20', sourcefile: file, tsconfigRaw })).code;
}

async function build(file) {
  const target = join(root, targetOf(file));
  const builtAt = statSync(target, { throwIfNoEntry: false })?.mtimeMs;
  if (!full && builtAt > statSync(join(root, file)).mtimeMs) return;
  const output = await compile(file);
  mkdirSync(dirname(target), { recursive: true });
  // Renamed into place, because two commands may be building at once.
  const draft = `${target}.${process.pid}`;
  writeFileSync(draft, output, { mode: output.slice(0, 2) === '#!' ? 0o755 : 0o644 });
  renameSync(draft, target);
}

const sources = FOLDERS.flatMap((folder) => [...filesIn(folder)]).filter((file) => !file.endsWith('.d.ts'));
await Promise.all(sources.map(build));

if (full) {
  const targets = new Set(sources.map(targetOf));
  for (const file of filesIn('dist')) if (!targets.has(file)) rmSync(join(root, file), { force: true });
}
