import { Worker } from 'node:worker_threads';
import { WatchdogClient } from './client.js';

export interface WatchdogSettings {
  hangFile: string;
  logFormat: 'text' | 'json';
}

/** A watchdog in a thread, for a node that has no supervising process. The thread starts with the first deployment. */
export function watchdogThread(workerData: WatchdogSettings): {
  guards: WatchdogClient;
  stop(): Promise<unknown>;
} {
  let worker: Worker | undefined;
  const start = (): Worker => {
    const started = new Worker(new URL('./worker.js', import.meta.url), {
      workerData,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 1 },
    });
    started.on('message', () => guards.answer()).unref();
    return started;
  };
  const guards = new WatchdogClient((limit) => (worker ??= start()).postMessage(limit));
  return { guards, stop: async () => worker?.terminate() };
}
