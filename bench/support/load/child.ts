// The load's process. Its first message is its job, and each one after that a phase.
import { on, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { dueTime } from '../../../src/tools/bench/schedule.js';
import { type Arrival, audit } from './audit.js';
import { LoadClient, now } from './client.js';
import type { Phase } from './index.js';
import { inputAt, jobFor, type JobOrder } from './jobs.js';
import type { PacerOrder } from './pacer.js';

/** The load gives up on results after this long without any. */
const SILENCE_MS = 5_000;
const SETTLE_MS = 200;
const LEAD_MS = 50;
/** The time of a message's last result, which lies within this many bytes of its end. */
const [LAST_TIME, TAIL_BYTES] = [/"(?:time|bt|t)":(\d{10})(?!.*"time":)/, 1_024];

process.on('disconnect', () => process.exit());
const orders = on(process, 'message');
const [order] = (await orders.next()).value as [JobOrder];
const pacer = new Worker(new URL('./pacer.js', import.meta.url), { workerData: order });
const [job] = await Promise.all([jobFor(order), once(pacer, 'message')]);
const [sender, receiver] = [new LoadClient(order.url), new LoadClient(order.url)];

let arrivals: Arrival[] = [];
receiver.onMessage = (topic, payload) =>
  arrivals.push({ output: topic.slice(topic.lastIndexOf('/') + 1), payload, at: now() });

/** How many inputs are known to have been handled, if this phase has had a result. */
function handled(): number | undefined {
  const payload = arrivals.findLast(({ output }) => output === job.pace)?.payload;
  const time = LAST_TIME.exec(payload?.subarray(-TAIL_BYTES).toString('latin1') ?? '')?.[1];
  return time === undefined ? undefined : inputAt(time) + 1;
}

async function sendAtRate(first: number, rate: number, ms: number): Promise<number[]> {
  const schedule = { start: now() + LEAD_MS, rate, count: Math.floor((rate * ms) / 1_000) };
  pacer.postMessage({ ...schedule, first } satisfies PacerOrder);
  await once(pacer, 'message');
  return Array.from({ length: schedule.count }, (_, i) => dueTime(schedule, i));
}

async function keepInFlight(first: number, inFlight: number, ms: number): Promise<number[]> {
  const sentAt: number[] = [];
  receiver.onRead = () => {
    const [time, next] = [now(), first + sentAt.length];
    const messages = Array.from({ length: (handled() ?? first) + inFlight - next }, (_, i) =>
      job.message(next + i),
    );
    sentAt.push(...messages.map(() => time));
    sender.publish(messages);
  };
  receiver.onRead();
  await sleep(ms);
  receiver.onRead = () => {};
  return sentAt;
}

async function drain(inputs: number): Promise<void> {
  const sentAt = now();
  const silence = (): number => now() - Math.max(sentAt, arrivals.at(-1)?.at ?? 0);
  while (job.pace && (handled() ?? 0) < inputs && silence() < SILENCE_MS) await sleep(10);
  do await sleep(SETTLE_MS / 4);
  while (job.checks && silence() < SETTLE_MS);
}

await receiver.subscribe('freshet/+/out/#');
process.send!('ready');
let sent = 0;
for await (const [phase] of orders as AsyncIterable<[Phase]>) {
  arrivals = [];
  const dueAt = await ('rate' in phase
    ? sendAtRate(sent, phase.rate, phase.ms)
    : keepInFlight(sent, phase.inFlight, phase.ms));
  await drain(sent + dueAt.length);
  process.send!('drained');
  process.send!(audit(job, sent, dueAt, arrivals));
  sent += dueAt.length;
}
