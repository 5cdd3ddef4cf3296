// Sends on schedule, from a thread of its own. A thread can sleep to the microsecond, which a timer cannot.
import { on } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import { LoadClient, now } from './client.js';
import { jobFor, type JobOrder } from './jobs.js';

export interface Schedule {
  first: number;
  dueAt: number[];
}

const order = workerData as JobOrder;
const job = await jobFor(order);
const client = new LoadClient(order.url);
const sleepCell = new Int32Array(new SharedArrayBuffer(4));

parentPort!.postMessage('ready');
for await (const [{ first, dueAt }] of on(parentPort!, 'message') as AsyncIterable<[Schedule]>) {
  for (let next = 0; next < dueAt.length; await nextTurn()) {
    Atomics.wait(sleepCell, 0, 0, dueAt[next]! - now());
    const messages = [];
    for (const time = now(); dueAt[next]! <= time;) messages.push(job.message(first + next++));
    client.publish(messages);
  }
  parentPort!.postMessage('sent');
}
