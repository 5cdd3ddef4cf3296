import mqtt, { type IClientOptions, type IClientPublishOptions } from 'mqtt';
import { until } from './basics.js';
import { onCleanup } from './cleanup.js';

/** A plain MQTT.js client, as a user's would be. It collects what arrives on `filters`, at QoS 1. */
export async function outsideClient(
  url: string,
  filters: string | string[] = [],
  options: IClientOptions = {},
) {
  const client = mqtt.connect(url, { reconnectPeriod: 100, ...options });
  onCleanup(() => client.endAsync(true));
  const messages: { topic: string; payload: Buffer; retain: boolean }[] = [];
  client.on('message', (topic, payload, { retain }) => messages.push({ topic, payload, retain }));
  await new Promise((resolve) => client.once('connect', resolve));
  if (filters.length > 0) await client.subscribeAsync(filters, { qos: 1 });

  const on = (topic?: string) => messages.filter((message) => topic === undefined || message.topic === topic);
  const texts = (topic?: string) => on(topic).map(({ payload }) => payload.toString());
  return {
    client,
    /** Oldest first. */
    messages,
    /** The payloads so far, of one topic or of all. */
    texts,
    json: (topic?: string) => texts(topic).map((text) => JSON.parse(text) as unknown),
    /** Waits for at least `count` messages, and returns them all. */
    received: (count: number, topic?: string) => until(() => on(topic).length >= count && on(topic)),
    /** At QoS 1. Anything but text and bytes goes as JSON. */
    publish(topic: string, value: unknown, more: IClientPublishOptions = {}) {
      const raw = typeof value === 'string' || value instanceof Uint8Array;
      return client.publishAsync(topic, Buffer.from(raw ? value : JSON.stringify(value)), {
        qos: 1,
        ...more,
      });
    },
  };
}
