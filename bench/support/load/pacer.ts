// Sends on schedule, from a thread of its own.
import { on } from 'node:events';
import { parentPort, workerData } from 'node:worker_threads';
import { keepSchedule, type Schedule } from '../../../src/tools/bench/schedule.js';
import { LoadClient, now } from './client.js';
import { jobFor, type JobOrder } from './jobs.js';

/** `first` is the number of the schedule's first input. */
export type PacerOrder = Schedule & { first: number };

const order = workerData as JobOrder;
const job = await jobFor(order);
const client = new LoadClient(order.url);

parentPort!.postMessage('ready');
for await (const [{ first, ...schedule }] of on(parentPort!, 'message') as AsyncIterable<[PacerOrder]>) {
  await keepSchedule(schedule, {
    now,
    make: (i) => job.message(first + i),
    send: (batch) => client.publish(batch),
  });
  parentPort!.postMessage('sent');
}
