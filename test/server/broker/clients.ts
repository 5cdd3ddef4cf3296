import { cpSync } from 'node:fs';
import { sourceMarker } from '../../../src/transport/mqtt/source-marker.js';
import { tempDir } from '../../support/basics.js';
import { embedded } from '../../support/in-process/embedded.js';
import { outsideClient } from '../../support/mqtt-client.js';

export const numbers = (count, from = 0) => Array.from({ length: count }, (_, i) => String(from + i));
export const persistent = (clientId) => ({ clientId, clean: false, reconnectPeriod: 0 });
export const brokerIn = (folder, more) => embedded({ folder, ...more });

/** What a `kill -9` would leave of a broker's files. */
export function crashCopy(folder) {
  const copy = tempDir();
  cpSync(folder, copy, { recursive: true, filter: (path) => !path.endsWith('lock') });
  return copy;
}

export function sourceOf(filter, more = {}) {
  const source = {
    step: 'in',
    onEach: false,
    topics: { prefix: '', filters: [filter], exclude: [] },
    log: { maxBytes: 0, whenFull: 'wait' },
    isSubscribed: false,
    hasSubscribed: () => source.isSubscribed,
    ...more,
  };
  return source;
}

/** Subscribes as a job's source does, and leaves. */
export async function subscribeSource(broker, job, source, clientId, node?) {
  const { client } = await outsideClient(broker.url, [], persistent(clientId));
  client.handleMessage = (_message, next) => next(new Error('left unacknowledged'));
  for (const filter of [sourceMarker({ job, step: source.step, node }), ...source.topics.filters])
    await client.subscribeAsync(filter, { qos: 1 });
  await client.endAsync();
  source.isSubscribed = true;
  broker.checkSources(job);
}

export async function textsFor(url, clientId, count) {
  const reader = await outsideClient(url, [], persistent(clientId));
  await reader.received(count);
  return reader.texts();
}

export async function publisherOn(url) {
  const outside = await outsideClient(url, [], { reconnectPeriod: 0 });
  const acknowledged = [];
  const send = (topic, payloads, options) =>
    Promise.all(
      payloads.map((text) => outside.publish(topic, text, options).then(() => acknowledged.push(text))),
    );
  return {
    ...outside,
    acknowledged,
    send,
    start: (...args) => void send(...args).catch(() => {}),
    /** Resolves when the broker has read all that was sent before. */
    roundTrip: () => outside.client.unsubscribeAsync('none'),
  };
}

export async function subscribeAndLeave(url, filter, clientId) {
  await (await outsideClient(url, filter, persistent(clientId))).client.endAsync();
}

export async function retainedOn(url) {
  const reader = await outsideClient(url, '#', { reconnectPeriod: 0 });
  await reader.publish('end', 'end');
  await reader.received(1, 'end');
  return Object.fromEntries(
    reader.messages.slice(0, -1).map(({ topic, payload }) => [topic, String(payload).trim()]),
  );
}
