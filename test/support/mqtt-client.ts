import mqtt from 'mqtt';
import { onTestFinished } from 'vitest';
import { until } from './basics.js';

/**
 * A plain MQTT.js client, as a user's would be, that ends with the current test. It collects what arrives on
 * `filters`, at QoS 1. `options` go to MQTT.js.
 */
export async function outsideClient(url, filters = [], options = {}) {
  const client = mqtt.connect(url, { reconnectPeriod: 100, ...options });
  onTestFinished(() => client.endAsync(true));
  const messages = [];
  client.on('message', (topic, payload, { retain }) => messages.push({ topic, payload, retain }));
  await new Promise((resolve) => client.once('connect', resolve));
  if (filters.length > 0) await client.subscribeAsync(filters, { qos: 1 });

  const on = (topic) => messages.filter((message) => topic === undefined || message.topic === topic);
  const texts = (topic) => on(topic).map(({ payload }) => payload.toString());
  return {
    client,
    /** `{ topic, payload, retain }`, oldest first. */
    messages,
    /** The payloads so far, of one topic or of all. */
    texts,
    json: (topic) => texts(topic).map((text) => JSON.parse(text)),
    /** Waits for at least `count` messages, and gives them all. */
    received: (count, topic) => until(() => on(topic).length >= count && on(topic)),
    /** At QoS 1. Anything but text and bytes goes as JSON. */
    publish(topic, value, more = {}) {
      const raw = typeof value === 'string' || value instanceof Uint8Array;
      return client.publishAsync(topic, Buffer.from(raw ? value : JSON.stringify(value)), {
        qos: 1,
        ...more,
      });
    },
  };
}
