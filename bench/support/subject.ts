// Something under test, with a Mosquitto and a load of its own.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { RunProcess } from './freshet.js';
import { BROKER_CONFIG, Load, type Measured, type Phase } from './load/index.js';
import type { JobOrder } from './load/jobs.js';
import { startMosquitto } from './mosquitto.js';

export interface Subject {
  pids: number[];
  kill(): Promise<unknown>;
}

/** Resolves once it is subscribed. `folder` is empty, and is removed afterwards. */
export type Start<S extends Subject = Subject> = (url: string, folder: string) => Promise<S>;

export interface FreshetSubject extends Subject {
  run: RunProcess;
  readyMs: number;
}

export function freshet(file: string, args: string[] = [], env?: NodeJS.ProcessEnv): Start<FreshetSubject> {
  return async (url, dataDir) => {
    const start = performance.now();
    const run = new RunProcess(file, ['--broker', url, ...args], { dataDir, env });
    const { nodes } = await run.ready();
    const pids = [run.pid, ...nodes.map(({ pid }) => pid!)];
    return { run, pids, readyMs: performance.now() - start, kill: () => run.kill() };
  };
}

export async function withSubject<S extends Subject, T>(
  start: Start<S>,
  use: (subject: S, url: string) => Promise<T>,
  config = BROKER_CONFIG,
): Promise<T> {
  const broker = await startMosquitto({ config });
  const folder = mkdtempSync(join(tmpdir(), 'freshet-bench-'));
  let subject: S | undefined;
  try {
    return await use((subject = await start(broker.url, folder)), broker.url);
  } finally {
    await subject?.kill();
    await broker.close();
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

export function underLoad<S extends Subject, T>(
  start: Start<S>,
  order: Omit<JobOrder, 'url'>,
  use: (run: (phase: Phase) => Promise<Measured>, subject: S) => Promise<T>,
  config?: string[],
): Promise<T> {
  async function drive(subject: S, url: string): Promise<T> {
    const load = await Load.start({ ...order, url });
    return use((phase) => load.run(phase, subject.pids), subject).finally(() => load.close());
  }
  return withSubject(start, drive, config);
}
