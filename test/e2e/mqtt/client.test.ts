import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { generate, parser } from 'mqtt-packet';
import { expect, it, onTestFinished } from 'vitest';
import { MqttClient } from '../../../src/transport/mqtt/client.js';
import { describeTransient } from '../../../src/transport/mqtt/faults.js';
import { until } from '../../support/basics.js';

const PROTOCOL = { protocolVersion: 5 };
const ACCEPT = { cmd: 'connack', reasonCode: 0, properties: { serverKeepAlive: 1 } };
const message = (messageId, qos = 1) => ({ cmd: 'publish', topic: 'in', payload: '', qos, messageId });

/** Connects to a broker that answers CONNECT with `greeting`, in one write, and nothing else. */
async function connect(greeting, onMessage = () => {}) {
  const heard = [];
  let send;
  const server = createServer((socket) => {
    send = (...packets) => socket.write(Buffer.concat(packets.map((packet) => generate(packet, PROTOCOL))));
    const packets = parser(PROTOCOL).on('packet', ({ cmd }) =>
      cmd === 'connect' ? send(...greeting) : heard.push(cmd),
    );
    socket.on('data', (bytes) => packets.parse(bytes)).on('error', () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `mqtt://127.0.0.1:${server.address().port}`;
  const options = { version: 5, clientId: 'client', keepaliveSeconds: 30 };
  const client = new MqttClient(url, {}, options, () => (client.onMessage = onMessage));
  onTestFinished(() => client.close().then(() => void server.close()));
  await until(() => client.answered);
  return { client, heard, send };
}

it('holds back all packets while a handler is busy, and acknowledges nothing by itself', async () => {
  const ids = [];
  let release;
  const { client, heard, send } = await connect([ACCEPT, message(1), message(2)], ({ messageId }) => {
    ids.push(messageId);
    if (messageId === 1) return new Promise((resolve) => (release = resolve));
  });
  const answered = client.ping();
  send(message(3), { cmd: 'pingresp' });
  await until(() => heard.length === 3);
  expect([ids, client.isOpen]).toEqual([[1], true]);
  release();
  expect([await answered, ids]).toEqual([true, [1, 2, 3]]);
  await client.close();
  expect(new Set(heard)).toEqual(new Set(['pingreq', 'disconnect']));
});

it("pings at the broker's interval, and gives up only on silence", async () => {
  const { client, heard, send } = await connect([ACCEPT]);
  while (heard.length < 2) {
    send(message(0, 0));
    await sleep(100);
  }
  expect(client.isOpen).toBe(true);
  const subscribed = client.subscribe('in', 1);
  await client.ended;
  expect([client.timedOut, await subscribed, await client.ping()]).toEqual([true, undefined, false]);
});

it('completes the exchange for a message at QoS 2', async () => {
  const { heard } = await connect([ACCEPT, message(1, 2), { cmd: 'pubrel', messageId: 1 }]);
  await until(() => heard.length >= 2);
  expect(heard.slice(0, 2)).toEqual(['pubrec', 'pubcomp']);
});

it('names a refusal that may pass', async () => {
  const { client } = await connect([{ cmd: 'connack', reasonCode: 137 }]);
  expect(describeTransient(client.error)).toBe('Connection refused: Server busy');
});
