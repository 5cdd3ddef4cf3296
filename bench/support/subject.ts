// Something under test, with a broker and a load of its own.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ProcessOptions, RunProcess } from './freshet.js';
import { BROKER_CONFIG, Load, type Measured, type Phase } from './load/index.js';
import type { JobOrder } from './load/jobs.js';
import { startMosquitto } from './mosquitto.js';
import { freePort } from './ports.js';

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

/** Mosquitto's settings, or no Mosquitto: the subject is then to listen at the URL that it is given. */
export type BrokerChoice = string[] | 'embedded';

export function freshet(
  file: string,
  args: string[] = [],
  { embedded, ...options }: ProcessOptions & { embedded?: boolean } = {},
): Start<FreshetSubject> {
  return async (url, dataDir) => {
    const start = performance.now();
    const broker = embedded ? ['--port', new URL(url).port] : ['--broker', url];
    const run = new RunProcess(file, [...broker, ...args], { dataDir, ...options });
    const { nodes } = await run.ready();
    const pids = [run.pid, ...nodes.map(({ pid }) => pid!)];
    return { run, pids, readyMs: performance.now() - start, kill: () => run.kill() };
  };
}

export async function withSubject<S extends Subject, T>(
  start: Start<S>,
  use: (subject: S, url: string) => Promise<T>,
  config: BrokerChoice = BROKER_CONFIG,
): Promise<T> {
  const broker = config === 'embedded' ? undefined : await startMosquitto({ config });
  const url = broker?.url ?? `mqtt://127.0.0.1:${await freePort()}`;
  const folder = mkdtempSync(join(tmpdir(), 'freshet-bench-'));
  let subject: S | undefined;
  try {
    return await use((subject = await start(url, folder)), url);
  } finally {
    await subject?.kill();
    await broker?.close();
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

export function underLoad<S extends Subject, T>(
  start: Start<S>,
  order: Omit<JobOrder, 'url'>,
  use: (run: (phase: Phase) => Promise<Measured>, subject: S) => Promise<T>,
  config?: BrokerChoice,
): Promise<T> {
  async function drive(subject: S, url: string): Promise<T> {
    const load = await Load.start({ ...order, url });
    return use((phase) => load.run(phase, subject.pids), subject).finally(() => load.close());
  }
  return withSubject(start, drive, config);
}
