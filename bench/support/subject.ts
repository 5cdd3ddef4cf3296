// A program to measure, with a broker and a load of its own.
import { freePort } from '../../test/support/basics.js';
import { withCleanup } from '../../test/support/cleanup.js';
import type { VerbOptions } from '../../test/support/cli.js';
import { startMosquitto } from '../../test/support/mosquitto.js';
import { type RunProcess, startRun } from '../../test/support/run.js';
import { BROKER_CONFIG, Load, type Measured, type Phase } from './load/index.js';
import type { JobOrder } from './load/jobs.js';

export interface Subject {
  pids: number[];
}

/** Resolves once the subject has subscribed at the broker. */
export type Start<S extends Subject = Subject> = (url: string) => Promise<S>;

export interface FreshetSubject extends Subject {
  run: RunProcess;
}

/** Mosquitto's settings, or no Mosquitto: the subject must then listen at the URL that it is given. */
export type BrokerChoice = string[] | 'embedded';

export function freshetSubject(
  file: string,
  args: string[] = [],
  { embedded, ...options }: VerbOptions & { embedded?: boolean } = {},
): Start<FreshetSubject> {
  return async (url) => {
    const broker = embedded ? ['--port', new URL(url).port] : ['--broker', url];
    const run = await startRun(file, [...broker, ...args], options);
    return { run, pids: await run.pids() };
  };
}

export function withSubject<S extends Subject, T>(
  start: Start<S>,
  use: (subject: S, url: string) => Promise<T>,
  config: BrokerChoice = BROKER_CONFIG,
): Promise<T> {
  return withCleanup(async () => {
    const url =
      config === 'embedded' ? `mqtt://127.0.0.1:${await freePort()}` : (await startMosquitto({ config })).url;
    return use(await start(url), url);
  });
}

export function underLoad<S extends Subject, T>(
  start: Start<S>,
  order: Omit<JobOrder, 'url'>,
  use: (run: (phase: Phase) => Promise<Measured>, subject: S) => Promise<T>,
  config?: BrokerChoice,
): Promise<T> {
  async function drive(subject: S, url: string): Promise<T> {
    const load = await Load.start({ ...order, url });
    return use((phase) => load.run(phase, subject.pids), subject);
  }
  return withSubject(start, drive, config);
}
