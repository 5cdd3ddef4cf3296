// The undocumented behaviour of aedes that src/server/broker/aedes.ts relies on, numbered as it is there.
import { once } from 'node:events';
import { connect } from 'node:net';
import { generate, parser } from 'mqtt-packet';
import { expect, it, onTestFinished, vi } from 'vitest';
import { DiskQueue } from '../../../src/server/broker/disk-queue.js';
import { MemoryQueue } from '../../../src/server/broker/memory-queue.js';
import { until } from '../../support/basics.js';
import { embedded } from '../../support/in-process/embedded.js';

const SUBSCRIBE = { cmd: 'subscribe', messageId: 1, subscriptions: [{ topic: 'a', qos: 1 }] };
const publish = (payload, qos, messageId = 7) => ({ cmd: 'publish', topic: 'a', payload, qos, messageId });

/** A client that sends exactly the packets that it is given. */
async function rawClient({ port }, clean) {
  const socket = connect({ host: '127.0.0.1', port, noDelay: true });
  onTestFinished(() => void socket.destroy());
  const packets = [];
  const incoming = parser().on('packet', (packet) => packets.push(packet));
  socket.on('data', (bytes) => incoming.parse(bytes));
  const received = (cmd) => packets.filter((packet) => packet.cmd === cmd);
  const send = (...sent) => socket.write(Buffer.concat(sent.map((packet) => generate(packet))));
  /** Sends the packets in one write, and waits for one more packet of the kind `answer`. */
  async function exchange(answer, ...sent) {
    const before = received(answer).length;
    send(...sent);
    await until(() => received(answer).length > before);
    return received(answer).at(-1);
  }
  const { sessionPresent } = await exchange('connack', { cmd: 'connect', clientId: 'raw', clean });
  return { sessionPresent, received, send, exchange, closed: once(socket, 'close') };
}

function spyOn(prototype, method) {
  const spy = vi.spyOn(prototype, method);
  onTestFinished(() => spy.mockRestore());
  return spy;
}

it.each([
  [1, 'puback'],
  [2, 'pubrec'],
])('1: leaves a publish at QoS %i for the router alone to acknowledge', async (qos, answer) => {
  const client = await rawClient(await embedded(), true);
  await client.exchange(answer, publish('x', qos));
  await client.exchange('pingresp', { cmd: 'pingreq' });
  expect(client.received(answer)).toHaveLength(1);
});

it('2: says that a session is present only if the router has one', async () => {
  const broker = await embedded();
  const first = await rawClient(broker, false);
  await first.exchange('suback', SUBSCRIBE);
  first.send({ cmd: 'disconnect' });
  await first.closed;
  expect([first.sessionPresent, (await rawClient(broker, false)).sessionPresent]).toEqual([false, true]);
});

it('3: passes on the PUBACK and the PUBREL of a clean session', async () => {
  const acknowledge = spyOn(MemoryQueue.prototype, 'acknowledge');
  const client = await rawClient(await embedded(), true);
  await client.exchange('suback', SUBSCRIBE);
  const { messageId } = await client.exchange('publish', publish('first', 2));
  await client.exchange('pubcomp', { cmd: 'puback', messageId }, { cmd: 'pubrel', messageId: 7 });
  expect(acknowledge).toHaveBeenCalledExactlyOnceWith(messageId);
  // Only the PUBREL makes the packet id stand for a new message.
  expect(String((await client.exchange('publish', publish('second', 2))).payload)).toBe('second');
});

it('4: answers no ping whose earlier acknowledgements could not be saved', async () => {
  const client = await rawClient(await embedded(), false);
  await client.exchange('suback', SUBSCRIBE);
  const { messageId } = await client.exchange('publish', publish('x', 1));
  const lengths = [];
  spyOn(DiskQueue.prototype, 'savePosition').mockImplementation(function () {
    lengths.push(this.length);
    return false;
  });
  client.send({ cmd: 'puback', messageId }, { cmd: 'pingreq' });
  await client.closed;
  expect([lengths[0], client.received('pingresp')]).toEqual([0, []]);
});
