import { randomBytes } from 'node:crypto';
import { toMqtt } from 'freshet/operators';
import { describe, expect, it, onTestFinished } from 'vitest';
import { systemClock } from '../../../src/platform/clock.js';
import { testContext } from '../../../src/testing/index.js';
import { Rejection } from '../../../src/platform/errors.js';
import { RpcConnection } from '../../../src/transport/rpc.js';
import { Endpoint } from '../../../src/transport/endpoint.js';
import { mqttBus } from '../../../src/transport/mqtt/bus.js';
import { MqttPublisher } from '../../../src/transport/mqtt/publisher.js';
import { randomClientId } from '../../../src/transport/mqtt/settings.js';
import { lacks, until } from '../../support/basics.js';
import { startMosquitto } from '../../support/mosquitto.js';
import { outsideClient } from '../../support/mqtt-client.js';
import { startNats } from '../../support/nats-server.js';
import { KEY } from '../../support/in-process/simulated.js';

function clientOn(settings, lines = []) {
  const say = (...words) => lines.push(words.at(-1));
  return { clientId: randomClientId(settings), log: say, onFatal: say };
}

/** Large calls and their replies go over a stream, and a large heartbeat goes alone. */
async function expectToCarryLargeMessages(settings) {
  const lines = [];
  const [a, b] = ['a', 'b'].map((address) => {
    const openBus = mqttBus(settings, { ...clientOn(settings, lines), nudge: true });
    const endpoint = new Endpoint({ address, incarnation: address.repeat(8) }, KEY, systemClock, openBus);
    onTestFinished(() => endpoint.close());
    return endpoint;
  });
  await until(() => a.connected && b.connected);
  const [caller, callee] = [
    new RpcConnection(a, b.self, 'id', {}),
    new RpcConnection(b, a.self, 'id', { echo: (x) => x }),
  ];
  onTestFinished(() => [caller, callee].forEach((connection) => connection.close()));
  const payloads = Array.from({ length: 20 }, () => randomBytes(70_000));
  const replies = await Promise.all(payloads.map((payload) => caller.call('echo', payload)));
  expect(Buffer.concat(replies).equals(Buffer.concat(payloads))).toBe(true);

  const report = randomBytes(200_000);
  let heard;
  b.bind('beat', (bytes) => (heard = bytes));
  await until(() => heard || a.send(b.self, 'beat', report));
  expect(report.equals(heard)).toBe(true);
  expect(lines).toEqual([]);
}

function openPublisher(settings) {
  const lines = [];
  const publisher = new MqttPublisher(settings, clientOn(settings, lines));
  onTestFinished(() => publisher.close());
  const outcomes = async (messages) => {
    const calls = messages.map((message) => publisher.publish([{ topic: 'out', ...message }]));
    return (await Promise.allSettled(calls)).map(({ reason }) => reason);
  };
  return { outcomes, lines };
}

const rejection = (pattern) =>
  expect.toSatisfy((error) => error instanceof Rejection && pattern.test(error.message));

describe.skipIf(lacks('mosquitto'))('on a Mosquitto with limits', () => {
  it.each([
    ['max_packet_size 131072', 5],
    ['max_packet_size 131072', 4],
    ['max_packet_size 10000', 5],
    ['max_packet_size 10000', 4],
    ['message_size_limit 10000', 5],
    ['message_size_limit 10000', 4],
    ['max_qos 0', 5],
    ['max_keepalive 10', 5],
  ])('nodes exchange large messages under %s (protocol %i)', async (limit, protocolVersion) => {
    const { url } = await startMosquitto({ config: [limit] });
    await expectToCarryLargeMessages({ urls: [url], protocolVersion });
  });

  it.each([
    ['max_packet_size 1000', { payload: 'x'.repeat(2_000) }, /over the broker's limit of 1000/],
    ['message_size_limit 1000', { payload: 'x'.repeat(2_000) }, /too large/],
    ['retain_available false', { payload: 'x', retain: true }, /no retained messages/],
  ])('only the result that breaks %s is rejected', async (limit, message, cause) => {
    const { url } = await startMosquitto({ config: [limit] });
    const outside = await outsideClient(url, 'out');
    const outcomes = await openPublisher({ urls: [url] }).outcomes([
      { payload: 'a' },
      message,
      { payload: 'b' },
    ]);
    expect(outcomes).toEqual([undefined, rejection(cause), undefined]);
    await until(() => outside.texts().includes('b'));
    // Mosquitto's answer under message_size_limit is no valid PUBACK. That ends the connection, so 'b' is resent.
    expect(new Set(outside.texts())).toEqual(new Set(['a', 'b']));
  });

  it('results go at QoS 0 where that is all there is, and count as sent only once the broker has read them', async () => {
    const config = ['max_qos 0', 'max_queued_messages 0'];
    const [first, second] = [await startMosquitto({ config }), await startMosquitto({ config })];
    const outside = await outsideClient(second.url, 'out');
    const { outcomes, lines } = openPublisher({ urls: [first.url, second.url] });
    await outcomes([{ payload: 'hello' }]);
    process.kill(first.pid, 'SIGSTOP');
    const texts = Array.from({ length: 2_500 }, (_, i) => String(i));
    const sent = outcomes(texts.map((payload) => ({ payload })));
    await first.stop('SIGKILL');
    expect((await sent).filter(Boolean)).toEqual([]);
    await outside.received(texts.length);
    expect(outside.texts()).toEqual(texts);
    expect(lines).toEqual([expect.stringMatching(/only QoS 0.*max_qos/)]);
  });

  it('a sink connects with the client id that it is given', async () => {
    const broker = await startMosquitto();
    const sinks = [
      [{ clientId: 'plant' }, {}],
      [{ clientId: 'plant' }, { instance: 1, onEach: true, node: 'gate' }],
      [{ broker: { url: broker.url, clientId: 'cloud' } }, {}],
    ];
    for (const [options, where] of sinks) {
      const writer = await toMqtt(options).open(testContext({ broker: { urls: [broker.url] }, ...where }));
      await writer.write([{ value: 1, id: '1', key: '', now: 0 }]);
      await writer.close();
    }
    const ids = () => [...broker.log.matchAll(/ as (\S+) \(p5/g)].map(([, id]) => id);
    await until(() => ids().length === 3);
    expect(ids()).toEqual(['plant', 'plant-gate-1', 'cloud']);
    expect(toMqtt({ clientId: '' }).problem).toMatch(/1 to 200 characters/);
  });
});

it.skipIf(lacks('nats-server'))(
  'nodes exchange large messages on a NATS with a small max_payload',
  async () => {
    const { url } = await startNats(['max_payload: 20000']);
    await expectToCarryLargeMessages({ urls: [url] });
  },
);
