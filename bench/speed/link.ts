import type { Socket } from 'node:net';
import mqtt from 'mqtt';
import { pack, unpack } from 'msgpackr';
import { onCleanup, withCleanup } from '../../test/support/cleanup.js';
import { startMosquitto } from '../../test/support/mosquitto.js';
import { median, type Section } from '../support/report.js';
import { type Effort, inRounds } from './effort.js';
import { selfTimed } from './self-timed.js';
import { smallTuple } from './topologies/small-tuple.js';

const IN_FLIGHT = 200;

/** Tuples a second, from one MQTT.js client to another. */
async function messageEach(qos: 0 | 1, { scale, broker: config }: Effort): Promise<number> {
  const broker = await startMosquitto({ config });
  const [sender, receiver] = [await mqtt.connectAsync(broker.url), await mqtt.connectAsync(broker.url)];
  onCleanup(() => Promise.all([sender.endAsync(true), receiver.endAsync(true)]));
  for (const { stream } of [sender, receiver]) (stream as Socket).setNoDelay(true);
  await receiver.subscribeAsync('link', { qos });
  const count = Math.max(IN_FLIGHT, Math.round(25_000 * scale));
  let [sent, received] = [0, 0];
  const send = (): unknown => sent < count && sender.publish('link', pack(smallTuple(sent++)), { qos });
  const start = performance.now();
  await new Promise<void>((resolve, reject) => {
    receiver.on('message', (_topic, payload) => {
      const { value } = unpack(payload) as { value: number };
      if (value !== smallTuple(received++).value) reject(new Error('a message was lost'));
      else if (received === count) resolve();
      else send();
    });
    while (sent < IN_FLIGHT) send();
  });
  return (1_000 * count) / (performance.now() - start);
}

export async function link(effort: Effort): Promise<Section> {
  const sizes = { warmUp: 300_000 * effort.scale, measured: 1_500_000 * effort.scale };
  const sides = {
    "Freshet's link": async () => (await selfTimed('link', [], sizes, effort.broker)).rate,
    'One message each, QoS 1': () => messageEach(1, effort),
    'One message each, QoS 0': () => messageEach(0, effort),
  };
  const samples = await inRounds(effort.rounds, Object.values(sides), withCleanup);
  const rates = samples.map(median);
  return {
    title: 'A link between two nodes',
    method:
      'Tuples of three fields through Mosquitto, each checked on arrival. A link is signed, acknowledged and ' +
      `in order, so its target is against QoS 1. The MQTT.js clients keep ${IN_FLIGHT} messages in flight.`,
    header: ['', 'tuples/s'],
    rows: Object.keys(sides).map((name, index) => [name, rates[index]]),
    targets: [
      {
        what: 'link: tuples ÷ those of one message each',
        figure: rates[0]! / rates[1]!,
        bound: 'at least',
        limit: 25,
      },
    ],
    samples,
  };
}
