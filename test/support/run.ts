import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFailed, onTestFinished } from 'vitest';
import { FreshetProcess, RunProcess } from '../../bench/support/freshet.js';
import { tempDir } from './basics.js';

function endsWithTest(child) {
  onTestFinished(() => child.kill());
  onTestFailed(() => console.error(`--- freshet ${child.args.join(' ')}\n${child.stdout}${child.stderr}`));
  return child;
}

/** Starts a verb that ends with the current test. Options: `env`, `cwd`, `wrapper`. */
export const startVerb = (args, options) => endsWithTest(new FreshetProcess(args, options));

/** Starts `freshet run` on free ports, and does not wait for it. Options: `dataDir` and those of `startVerb`. */
export const spawnRun = (file, args = [], { dataDir = tempDir(), ...options } = {}) =>
  endsWithTest(new RunProcess(file, args, { dataDir, ...options }));

/** Starts `freshet run`, and resolves when it is ready. */
export async function startRun(file, args, options) {
  const run = spawnRun(file, args, options);
  await run.ready();
  return run;
}

/**
 * The flags for local nodes that are not given up during a stall of a busy machine, for a test that
 * a replay would upset. Their status is up to 3 s old.
 */
export function patientCluster(nodes = [{ id: 'edge' }, { id: 'fog' }, { id: 'cloud' }]) {
  return [
    '--cluster',
    tempFile('cluster.json', { nodes: nodes.map((node) => ({ ...node, timeoutMs: 15_000 })) }),
  ];
}

/** Writes a file for the current test, and gives its path. Anything but text is written as JSON. */
export function tempFile(name, content) {
  const path = join(tempDir(), name);
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}
