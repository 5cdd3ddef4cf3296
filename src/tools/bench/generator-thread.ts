// The generator's thread. It answers once when it is ready, and once for each 'stop'.
import { parentPort, workerData } from 'node:worker_threads';
import { loadBundle } from '../../api/bundle.js';
import type { OutgoingMessage } from '../../api/context.js';
import { systemClock } from '../../platform/clock.js';
import { PacedPublisher, SIMULATOR_SEED } from '../../server/paced-publisher.js';
import { MqttPublisher } from '../../transport/mqtt/publisher.js';
import { randomClientId } from '../../transport/mqtt/settings.js';
import { type GeneratorSetup, TOTALS } from './generator.js';
import { looped } from './samples.js';
import { dueTime, keepSchedule, type Schedule } from './schedule.js';
import { withDueTime } from './wire.js';

/** The simulator is given up on after this many gaps and unwanted messages in a row. */
const MAX_MISSES = 100_000;

const { setup, shared } = workerData as { setup: GeneratorSetup; shared: Float64Array };
const { broker, samples, prefixes } = setup;
const { simulate, steps } = await loadBundle(setup.bundle);
const nextMessage = samples ? looped(samples) : simulate!.start(SIMULATOR_SEED);
const targets = steps.flatMap((step) =>
  step.kind === 'source' && prefixes.has(step.name)
    ? { source: step.source, copies: prefixes.get(step.name)!, turn: 0 }
    : [],
);

/** An uncaught error ends the thread, and with it the benchmark. */
function fail(message: string): void {
  process.nextTick(() => {
    throw new Error(message);
  });
}

const publisher = new MqttPublisher(broker, { clientId: randomClientId(broker), log() {}, onFatal: fail });
const paced = new PacedPublisher(publisher, (_, problem) => fail(problem), new AbortController().signal);

/** The next message, addressed to each source that takes it. The copies of a source take turns. */
async function make(due: number): Promise<OutgoingMessage[]> {
  for (let misses = 0; misses < MAX_MISSES; misses++) {
    const message = await nextMessage(due);
    const takers = message ? targets.filter(({ source }) => source.fromMessage!(message) !== undefined) : [];
    if (takers.length === 0) continue;
    const payload = withDueTime(due, Buffer.from(message!.payload));
    return takers.map((to) => ({
      topic: to.copies[to.turn++ % to.copies.length]! + message!.topic,
      payload,
    }));
  }
  throw new Error("no source takes the simulator's messages: see their topics, or give --samples");
}

async function send(batch: OutgoingMessage[][]): Promise<void> {
  const messages = batch.flat();
  paced.publish(messages);
  shared[TOTALS.sent]! += batch.length;
  shared[TOTALS.published]! += messages.length;
  const since = systemClock.monotonic();
  await paced.room();
  shared[TOTALS.heldMs]! += systemClock.monotonic() - since;
}

let [stop, sending] = [new AbortController(), Promise.resolve()];
parentPort!.on('message', (order: Schedule | 'stop') => {
  if (order === 'stop') {
    stop.abort();
    return void sending.then(() => paced.drain()).then(() => parentPort!.postMessage('stopped'));
  }
  stop = new AbortController();
  const sender = { now: () => systemClock.now(), make: (i: number) => make(dueTime(order, i)), send };
  sending = keepSchedule(order, sender, stop.signal);
});
publisher.start();
parentPort!.postMessage('ready');
