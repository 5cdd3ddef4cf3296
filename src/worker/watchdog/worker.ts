// The thread that thread.ts starts. It ends the whole process, for a service manager to start again.
import { writeSync } from 'node:fs';
import { parentPort, workerData } from 'node:worker_threads';
import { logLine } from '../../platform/logger.js';
import type { HangLimit } from './client.js';
import type { WatchdogSettings } from './thread.js';
import { CHECK_MS, mainThreadCpuMs, Watchdog } from './watchdog.js';

const { hangFile, logFormat } = workerData as WatchdogSettings;

/** The first process of a container cannot be killed from within, so its main thread is made to exit. */
async function exitMainThread(): Promise<void> {
  const session = new (await import('node:inspector')).Session();
  session.connectToMainThread();
  session.post('Runtime.evaluate', { expression: 'process.exit(1)' });
  session.disconnect();
}

const watchdog = new Watchdog({
  hangFile,
  cpuMs: () => mainThreadCpuMs(process.pid),
  ping: () => parentPort!.postMessage('ping'),
  kill(reason) {
    const message = `${reason}, so this process ends. Start it again: after a few such starts the record is rejected`;
    try {
      // A worker's `process.stderr` goes through the main thread.
      writeSync(2, logLine(logFormat, 'error', message));
    } catch {
      // The process must end even if nobody reads its log.
    }
    process.kill(process.pid, 'SIGKILL');
    void exitMainThread();
  },
});
parentPort!.on('message', (limit: HangLimit | undefined) => watchdog.onAnswer(limit));
setInterval(() => watchdog.check(), CHECK_MS);
