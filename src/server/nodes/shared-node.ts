// What a local node's process does in addition when several jobs share it.
import { inspect } from 'node:util';
import { JobTracker } from '../../worker/isolation/job-tracker.js';
import { findLeak } from '../../worker/isolation/leak-detector.js';
import { writeMarkers } from '../../worker/isolation/marker.js';
import { ResourceMonitor } from '../../worker/resources/monitor.js';
import { type FromLocalNode, MARKER_FD } from './node-process.js';

/** Past this much output that the server has yet to take, more is dropped. */
const MAX_UNSENT_LENGTH = 8 * 2 ** 20;

type Send = (message: FromLocalNode, onSent?: () => void) => void;

export function trackJobs(send: Send): JobTracker {
  const tracker = new JobTracker();
  tracker.start();
  writeMarkers(MARKER_FD, tracker);
  forwardOutput(tracker, send);
  // Node would print the error past `process.stderr`, where it has no job.
  process.on('uncaughtException', (error) => {
    send({ kind: 'print', stream: 'stderr', text: inspect(error), job: tracker.running });
    process.exit(1);
  });
  const { memory } = new ResourceMonitor().sample();
  void findLeak(tracker, memory.limit).then((leak) => send({ kind: 'leak', ...leak }));
  return tracker;
}

/** Sends the server what is written to standard output and error, with the job that wrote it. */
function forwardOutput(tracker: JobTracker, send: Send): void {
  let unsent = 0;
  let isDropping = false;
  for (const stream of ['stdout', 'stderr'] as const) {
    process[stream].write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      const [text, job] = [
        typeof chunk === 'string' ? chunk : Buffer.from(chunk).toString(),
        tracker.current,
      ];
      const isFull = unsent > MAX_UNSENT_LENGTH;
      if (!isFull) {
        unsent += text.length;
        send({ kind: 'print', stream, text, job }, () => (unsent -= text.length));
      } else if (!isDropping) {
        send({ kind: 'log', level: 'warn', message: 'output comes too fast, and some is left out', job });
      }
      isDropping = isFull || (isDropping && unsent > text.length);
      const onWritten = rest.at(-1);
      if (typeof onWritten === 'function') process.nextTick(onWritten);
      return true;
    };
  }
}
