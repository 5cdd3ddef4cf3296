// A file that names the job whose code a node is running. It can be read while the node hangs, and after any kind of
// death. It holds three fields, each ended by a zero byte: a count of the writes, the job, and an uncaught error.
import { readSync, writeSync } from 'node:fs';
import type { Cancel } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { JobTracker } from './job-tracker.js';

const MAX_BYTES = 2_048;
const MAX_ERROR_LENGTH = 300;

export interface Marker {
  /** If this stays the same while there is a job, the job has kept the thread all the time. */
  serial: number;
  job: string | undefined;
  error: string | undefined;
}

/** Keeps the file up to date until cancelled. It is never synced, since it need only outlast the process. */
export function writeMarkers(fd: number, tracker: JobTracker): Cancel {
  let serial = 0;
  const write = (job = '', error = ''): void => {
    try {
      if (tracker.isStarted) writeSync(fd, `${++serial}\0${job}\0${error}\0`, 0);
    } catch {
      // A full disk must not end the node.
    }
  };
  const onSwitch = (job: string | undefined): void => write(job);
  const onError = (error: Error): void => write(tracker.running, messageOf(error).slice(0, MAX_ERROR_LENGTH));
  tracker.listeners.add(onSwitch);
  process.on('uncaughtExceptionMonitor', onError);
  return () => {
    tracker.listeners.delete(onSwitch);
    process.off('uncaughtExceptionMonitor', onError);
  };
}

/** Returns `undefined` if nothing has been written. */
export function readMarker(fd: number): Marker | undefined {
  const bytes = Buffer.allocUnsafe(MAX_BYTES);
  const [serial, job, error] = bytes.toString('utf8', 0, readSync(fd, bytes, 0, MAX_BYTES, 0)).split('\0');
  return serial ? { serial: Number(serial), job: job || undefined, error: error || undefined } : undefined;
}
