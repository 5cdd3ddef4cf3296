import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { NumberedClient } from '../../bench/support/numbered.js';
import { ROOT, tempDir } from './basics.js';
import { mosquitto } from './mosquitto.js';
import { spawnRun } from './run.js';

export { FLAWLESS } from '../../bench/support/numbered.js';
export { acceptedBy, takenIn } from '../../bench/support/numbered-pace.js';

/** For outages of the source's own node, when only the broker holds new readings. */
export const LONG_QUEUE = ['max_queued_messages 1000000'];

/** Light load that waits for its results, so that a slow start leaves little to catch up on. */
export const GENTLY = { rate: 300, accepted: () => 0 };

/** Two forms of `smooth`, for `start`. Their files say what they take. */
export const variant = (shape = {}) => ({
  file: join(ROOT, 'test/fixtures/faults/variant.ts'),
  env: { VARIANT: JSON.stringify(shape) },
});
export const hindered = (hindrance) => ({
  file: join(ROOT, 'bench/faults/hindered.ts'),
  env: { HINDRANCE: JSON.stringify(hindrance) },
});

/** A Mosquitto, a numbered client on it, and a data directory that every run of the current test shares. */
export async function numberedScene({ config = [], dataDir = tempDir() } = {}) {
  const broker = await mosquitto({ config });
  const client = await NumberedClient.connect(broker.url, { wideWindow: true });
  onTestFinished(() => client.close());
  const spawn = ({ file = 'smooth', env } = {}, ...args) =>
    spawnRun(file, ['--broker', broker.url, ...args], { dataDir, env });
  async function start(...args) {
    const run = spawn(...args);
    await run.ready();
    return run;
  }
  return { broker, client, dataDir, spawn, start };
}

/** Kills a run and its nodes with no warning to any of them. */
export async function killEverything(run) {
  const pids = new Set([run.pid, ...(await run.status()).nodes.map(({ pid }) => pid)]);
  for (const signal of ['SIGSTOP', 'SIGKILL']) for (const pid of pids) process.kill(pid, signal);
  await run.exited;
}

/** Freezes a local node, and gives the function that thaws it. It is never left frozen. */
export async function freeze(run, node) {
  const pid = await run.signalNode(node, 'SIGSTOP');
  let isFrozen = true;
  const thaw = () => {
    try {
      if (isFrozen) process.kill(pid, 'SIGCONT');
    } catch {
      // Its run has given it up and replaced it.
    }
    isFrozen = false;
  };
  onTestFinished(thaw);
  return thaw;
}
