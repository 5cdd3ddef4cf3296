// Makes a checkout runnable. It imports no package at the top, since none may be installed yet.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));
export const TSC = 'node_modules/typescript/bin/tsc';

function packagesIn(lockFile) {
  const path = join(root, lockFile);
  return existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')).packages : {};
}

/** npm ends every install by listing what it installed, in the form of a lock file. */
export function isInstalled({ devTools }) {
  const installed = packagesIn('node_modules/.package-lock.json');
  return Object.entries(packagesIn('package-lock.json'))
    .filter(
      ([path, { optional, dev, devOptional }]) => path && !optional && (devTools || !(dev || devOptional)),
    )
    .every(([path, { version }]) => installed[path]?.version === version);
}

function orExit(command, args, options) {
  // Standard output is kept for --json.
  const { status } = spawnSync(command, args, { cwd: root, stdio: ['ignore', 2, 2], ...options });
  if (status !== 0) process.exit(1);
}

export const runNode = (...args) => orExit(process.execPath, args);

export function install({ devTools }) {
  console.error('Installing dependencies…');
  // An npm command that runs this script passes its own flags down.
  const overrides = ['--no-global', '--no-dry-run', '--prefix=.'];
  const dev = devTools ? '--include=dev' : '--omit=dev';
  orExit('npm', ['ci', '--ignore-scripts', dev, ...overrides], { shell: process.platform === 'win32' });
}

export function setUp({ devTools = true } = {}) {
  // An install replaces node_modules, and must not take away tools that were there.
  if (!isInstalled({ devTools })) install({ devTools: devTools || existsSync(join(root, TSC)) });
  // In a process of its own, so that the compiler's memory is not part of the run.
  runNode('scripts/build.js');
}
