import { execFile } from 'node:child_process';
import { CLI } from '../../bench/support/freshet.js';
import { ROOT } from './basics.js';

export { CLI };

/** Runs a verb to its end, and gives `{ code, stdout, stderr }`. */
export function freshet(args, { input = '', env = {}, cwd = ROOT } = {}) {
  return new Promise((resolve) => {
    const options = { cwd, env: { ...process.env, ...env }, maxBuffer: 2 ** 28 };
    const child = execFile(process.execPath, [CLI, ...args], options, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    );
    child.stdin.on('error', () => {}).end(input);
  });
}

export const jsonLines = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
