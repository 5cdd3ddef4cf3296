import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { generate, parser } from 'mqtt-packet';
import { describe, expect, it, onTestFinished } from 'vitest';
import { BrokerConnection } from '../../../src/transport/mqtt/connection.js';
import { MqttPublisher } from '../../../src/transport/mqtt/publisher.js';
import { lacks, until } from '../../support/basics.js';
import { startMosquitto } from '../../support/mosquitto.js';
import { startNats } from '../../support/nats-server.js';

/** Gives the version of each connection that opens, and all that is said to the user. */
function open(url, protocolVersion?) {
  const seen = { versions: [], resumed: [], lines: [] };
  const say = (...words) => seen.lines.push(words.at(-1));
  const connection = new BrokerConnection(
    { urls: [url], protocolVersion },
    { clientId: 'source', keepaliveSeconds: 30, persistent: true, log: say, onFatal: say },
    {
      onOpen(client, { sessionPresent }) {
        seen.versions.push(client.version);
        seen.resumed.push(sessionPresent);
      },
      onClose() {},
    },
  );
  onTestFinished(() => connection.close());
  return seen;
}

/** A proxy that hangs up on a CONNECT unless `passes(version, count)`. */
async function proxyTo({ port }, passes) {
  let count = 0;
  const proxy = createServer((socket) => {
    socket.on('error', () => {});
    socket.once('data', (packet) => {
      if (!passes(packet[8], ++count)) return void socket.destroy();
      const upstream = connect(port, '127.0.0.1').on('error', () => socket.destroy());
      upstream.write(packet);
      socket.pipe(upstream).pipe(socket);
    });
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  return `mqtt://127.0.0.1:${proxy.address().port}`;
}

async function firstOpen(url, protocolVersion?) {
  const seen = open(url, protocolVersion);
  await until(() => seen.versions.length);
  return seen;
}

describe.skipIf(lacks('mosquitto'))('the version of MQTT', () => {
  it('is 5 unless one is given', async () => {
    expect(await firstOpen((await startMosquitto()).url)).toMatchObject({ versions: [5], lines: [] });
    expect(await firstOpen((await startMosquitto()).url, 4)).toMatchObject({ versions: [4], lines: [] });
  });

  it('is 3.1.1 where the broker hangs up on 5, and finding that out leaves no session', async () => {
    const url = await proxyTo(await startMosquitto(), (version) => version === 4);
    expect(await firstOpen(url)).toEqual({ versions: [4], resumed: [false], lines: [] });
  });

  it.each([1, 2, 3, 4, 5])('stays 5 when an outage behind a proxy ends after %i attempts', async (down) => {
    const url = await proxyTo(await startMosquitto(), (_version, count) => count > down);
    expect((await firstOpen(url)).versions).toEqual([5]);
  });

  it('stays 5 behind a load balancer that alternates with a dead server', async () => {
    const url = await proxyTo(await startMosquitto(), (_version, count) => count % 2 === 0 || count > 4);
    expect((await firstOpen(url)).versions).toEqual([5]);
  });

  it('becomes 5 once the broker has it', async () => {
    const broker = await startMosquitto();
    let upgraded = false;
    const seen = await firstOpen(await proxyTo(broker, (version) => upgraded || version === 4));
    upgraded = true;
    await broker.restart();
    await until(() => seen.versions.length === 2);
    expect(seen.versions).toEqual([4, 5]);
  });
});

it.skipIf(lacks('nats-server'))('NATS, which refuses MQTT 5 by its code, gets 3.1.1', async () => {
  expect(await firstOpen((await startNats()).url)).toMatchObject({ versions: [4], lines: [] });
});

it('keeps to the Receive Maximum of a broker that enforces it', async () => {
  const [protocol, taken] = [{ protocolVersion: 5 }, []];
  let hangUps = 0;
  const server = createServer((socket) => {
    const send = (packet) => socket.write(generate(packet, protocol));
    let unanswered = [];
    const packets = parser(protocol).on('packet', (packet) => {
      if (packet.cmd === 'connect')
        send({ cmd: 'connack', reasonCode: 0, properties: { receiveMaximum: 2 } });
      if (packet.cmd === 'publish') unanswered.push(packet);
    });
    socket.on('data', (bytes) => {
      packets.parse(bytes);
      if (unanswered.length > 2) return void (hangUps++, socket.destroy());
      for (const { messageId } of unanswered) send({ cmd: 'puback', messageId });
      taken.push(...unanswered.map(({ payload }) => String(payload)));
      unanswered = [];
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const urls = [`mqtt://127.0.0.1:${server.address().port}`];
  const publisher = new MqttPublisher({ urls }, { clientId: 'results', log() {}, onFatal() {} });
  onTestFinished(() => publisher.close().then(() => void server.close()));
  const sent = [...'abcdefghij'];
  await publisher.publish(sent.map((payload) => ({ topic: 'out', payload })));
  expect([taken, hangUps]).toEqual([sent, 1]);
});
