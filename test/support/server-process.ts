import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { until } from './basics.js';

export const serverDir = (name) => mkdtempSync(join(tmpdir(), `freshet-${name}-`));

/**
 * Runs a server whose files are in `dir`, and resolves once `isReady()` does. `stop`, `start` and `restart`
 * keep its files and ports. The caller must `close` it, which also removes `dir`.
 */
export async function runServer({ program, args, dir, isReady, stopSignal = 'SIGTERM', spawnOptions = {} }) {
  let child;
  let ended;
  const running = () => child.exitCode === null && child.signalCode === null;
  const killOnExit = () => child.kill('SIGKILL');

  async function start() {
    let log = '';
    child = spawn(program, args, { cwd: dir, stdio: ['ignore', 'pipe', 'pipe'], ...spawnOptions });
    for (const output of [child.stdout, child.stderr])
      output.on('data', (text) => (log = (log + text).slice(-4000)));
    ended = new Promise((resolve) => child.once('close', resolve).once('error', resolve));
    await until(() => !running() || isReady(), 170_000).catch((error) => {
      throw new Error(`${program} did not become ready: ${error.message}\n${log}`);
    });
    if (!running()) throw new Error(`${program} ended while starting:\n${log}`);
  }

  async function stop(signal = stopSignal) {
    child.kill(signal);
    await ended;
  }

  async function close() {
    await stop();
    process.off('exit', killOnExit);
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  }

  process.once('exit', killOnExit);
  await start().catch(async (error) => {
    await close();
    throw error;
  });
  return { start, stop, restart: () => stop().then(start), close };
}
