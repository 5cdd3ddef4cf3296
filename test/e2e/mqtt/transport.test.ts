import { createServer } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { Rejection } from '../../../src/platform/errors.js';
import { mqttBus } from '../../../src/transport/mqtt/bus.js';
import { MqttPublisher } from '../../../src/transport/mqtt/publisher.js';
import { freePort, lacks, tempDir, until } from '../../support/basics.js';
import { makeCertificates } from '../../support/certificates.js';
import { embedded } from '../../support/in-process/embedded.js';
import { startMosquitto } from '../../support/mosquitto.js';
import { outsideClient } from '../../support/mqtt-client.js';

let clients = 0;

function observer() {
  const seen = { lines: [], fatal: [] };
  const options = {
    clientId: `client-${++clients}`,
    log: (_level, line) => seen.lines.push(line),
    onFatal: (line) => seen.fatal.push(line),
  };
  return { seen, options };
}

function openBus(settings, topic = `freshet/_/${clients}`) {
  const { seen, options } = observer();
  const got = [];
  const onMessage = (bytes) => got.push(Buffer.from(bytes).toString());
  const bus = mqttBus(settings, { ...options, nudge: true })({ topic, onMessage, onConnect() {} });
  onTestFinished(() => bus.close());
  return { bus, topic, got, ...seen };
}

function openPublisher(settings) {
  const { seen, options } = observer();
  const publisher = new MqttPublisher(settings, options);
  onTestFinished(() => publisher.close());
  return { publisher, ...seen };
}

const numbers = (count, from = 0) => Array.from({ length: count }, (_, i) => String(from + i));
const to = (topic, payloads) => payloads.map((payload) => ({ topic, payload }));

async function expectEcho(settings) {
  const { bus, topic, got, lines, fatal } = openBus(settings);
  await until(() => bus.connected || fatal.length);
  for (const text of numbers(3)) bus.publish(topic, Buffer.from(text));
  await until(() => got.length >= 3 || fatal.length);
  expect({ got, fatal, lines }).toEqual({ got: numbers(3), fatal: [], lines: [] });
}

async function fatalLine(settings) {
  const { bus, fatal } = openBus(settings);
  await until(() => fatal.length);
  expect(bus.connected).toBe(false);
  return fatal[0];
}

describe.skipIf(lacks('mosquitto'))('on Mosquitto', () => {
  it('connects over TLS and WebSockets, and names what is wrong with a certificate', async () => {
    const { pem, config } = makeCertificates(tempDir());
    const [tls, mutual, ws, wss] = [await freePort(), await freePort(), await freePort(), await freePort()];
    const webSockets = ['protocol websockets', 'socket_domain ipv4'];
    await startMosquitto({
      config: [
        [`listener ${tls} 127.0.0.1`, ...config],
        [`listener ${mutual} 127.0.0.1`, ...config, 'require_certificate true'],
        [`listener ${ws} 127.0.0.1`, ...webSockets],
        [`listener ${wss} 127.0.0.1`, ...webSockets, ...config],
      ].flat(),
    });
    const { ca, cert, key } = pem;
    await expectEcho({ urls: [`mqtts://127.0.0.1:${tls}`], ca, protocolVersion: 5 });
    await expectEcho({ urls: [`mqtts://127.0.0.1:${mutual}`], ca, cert, key });
    await expectEcho({ urls: [`ws://127.0.0.1:${ws}`] });
    await expectEcho({ urls: [`wss://127.0.0.1:${wss}`], ca });

    expect(await fatalLine({ urls: [`mqtts://127.0.0.1:${tls}`] })).toMatch(/untrusted certificate/);
    expect(await fatalLine({ urls: [`wss://127.0.0.1:${wss}`] })).toMatch(/untrusted certificate/);
    expect(await fatalLine({ urls: [`mqtts://127.0.0.1:${mutual}`], ca })).toMatch(/wants a client cert/);
  });

  it('names a wrong password and a denial by ACL', async () => {
    const { url } = await startMosquitto({
      users: { node: 'right', guest: 'right' },
      acl: ['user node', 'topic readwrite freshet/#', 'user guest', 'topic read freshet/#'],
    });
    const as = (username, more) => ({ urls: [url], username, password: 'right', ...more });
    await expectEcho(as('node'));
    expect(await fatalLine({ urls: [url] })).toMatch(/wants a user name and password/);
    expect(await fatalLine(as('node', { password: 'hunter2' }))).toBe(
      `the broker at ${url} refused the login: wrong user name or password`,
    );
    expect(await fatalLine(as('guest', { protocolVersion: 4 }))).toMatch(
      /ACL .* denies publishing or subscribing to freshet/,
    );
    expect(await fatalLine(as('guest'))).toMatch(/ACL .* denies publishing to/);

    const { publisher, fatal } = openPublisher(as('guest'));
    await expect(publisher.publish(to('freshet/x', numbers(3)))).rejects.toThrow(Rejection);
    expect(fatal).toEqual([expect.stringMatching(/denies publishing to "freshet\/x"/)]);
  });

  it('starts while the broker is down, with one line each way, and fails over', async () => {
    const [first, second] = [await startMosquitto(), await startMosquitto()];
    await Promise.all([first.stop(), second.stop()]);
    const { bus, lines } = openBus({ urls: [first.url, second.url] });
    await until(() => lines.length);
    await second.start();
    await until(() => bus.connected);
    await first.start();
    await second.stop();
    await until(() => first.log.includes('New client connected') && bus.connected);
    expect(lines).toEqual([
      expect.stringMatching(/^cannot reach the broker at .*connection refused/),
      `connected to the broker at ${second.url}`,
    ]);
  });

  it('sends again, in order, what a dead broker never acknowledged, but not what was aborted', async () => {
    const [first, second] = [
      await startMosquitto(),
      await startMosquitto({ config: ['max_queued_messages 0'] }),
    ];
    const outside = await outsideClient(second.url, 'out');
    const { publisher } = openPublisher({ urls: [first.url, second.url] });
    await publisher.publish(to('out', ['hello']));
    process.kill(first.pid, 'SIGSTOP');

    const abort = new AbortController();
    const before = publisher.publish(to('out', numbers(1_500)));
    const aborted = publisher.publish(to('out', ['never']), abort.signal);
    const after = publisher.publish(to('out', numbers(10, 1_500)));
    abort.abort(new Error('stopped'));
    await expect(aborted).rejects.toThrow('stopped');
    await first.stop('SIGKILL');
    await Promise.all([before, after, outside.received(1_510)]);
    expect(outside.texts()).toEqual(numbers(1_510));
  });

  it.each([4, 5])('rejects only the message that is over the cap (protocol %i)', async (protocolVersion) => {
    const { url } = await startMosquitto({ config: ['max_packet_size 1000'] });
    const outside = await outsideClient(url, 'out');
    const { publisher } = openPublisher({ urls: [url], protocolVersion });
    const results = await Promise.allSettled(
      ['a', 'x'.repeat(2_000), 'b'].map((payload) => publisher.publish(to('out', [payload]))),
    );
    expect(results.map(({ reason }) => reason)).toEqual([undefined, expect.any(Rejection), undefined]);
    await until(() => outside.texts().includes('b'));
    expect(new Set(outside.texts())).toEqual(new Set(['a', 'b']));
  });
});

describe('the embedded broker', () => {
  it('carries a bus, and asks for its login', async () => {
    const credentials = { username: 'me', password: 'secret' };
    const { url } = await embedded({ credentials });
    await expectEcho({ urls: [url], ...credentials });
    expect(await fatalLine({ urls: [url], username: 'me', password: 'x' })).toMatch(/wrong user name or/);
    expect(await fatalLine({ urls: [url], protocolVersion: 5 })).toMatch(/does not speak MQTT 5/);
    await expect(embedded({ host: '0.0.0.0' })).rejects.toThrow(/only with a login/);
  });

  it('leaves a taken port, unless it was asked for', async () => {
    const port = await freePort();
    const squatter = createServer();
    await new Promise((resolve) => squatter.listen(port, '127.0.0.1', resolve));
    onTestFinished(() => void squatter.close());
    await expect(embedded({ port })).rejects.toThrow(`port ${port} is taken`);
    const broker = await embedded({ port, portWasAsked: false });
    expect(broker.port).not.toBe(port);
    expect(broker.lines).toEqual([expect.stringContaining(`--broker mqtt://127.0.0.1:${port}`)]);
  });

  it('gives a resumed session its backlog before live messages, once each', async () => {
    const { url } = await embedded();
    const session = { clientId: 'source', clean: false };
    await (await outsideClient(url, ['in/#', 'in/+'], session)).client.endAsync();
    const { publisher } = openPublisher({ urls: [url] });
    await publisher.publish(to('in/a', numbers(2_000)));
    const [resumed] = await Promise.all([
      outsideClient(url, [], session),
      publisher.publish(to('in/a', numbers(2_000, 2_000))),
    ]);
    await resumed.received(4_000);
    expect(resumed.texts()).toEqual(numbers(4_000));
  });

  it('flags a retained message only when it is replayed', async () => {
    const { url } = await embedded();
    const live = await outsideClient(url, 'state', { clientId: 'live', clean: false });
    await live.publish('state', 'on', { retain: true });
    expect(await live.received(1)).toMatchObject([{ retain: false }]);
    const late = await outsideClient(url, 'state', { clientId: 'late', clean: false });
    expect(await late.received(1)).toMatchObject([{ retain: true }]);
  });

  it('bounds what it holds for a frozen subscriber, and serves the others', async () => {
    const { url, lines } = await embedded();
    const frozen = await outsideClient(url, 'big', { clientId: 'frozen' });
    frozen.client.handleMessage = () => {};
    const other = await outsideClient(url, 'big');
    const { publisher } = openPublisher({ urls: [url] });
    const payload = Buffer.alloc(2 ** 20);
    for (let sent = 1; sent <= 70; sent++) {
      const arrived = new Promise((resolve) => other.client.once('message', resolve));
      await Promise.all([publisher.publish(to('big', [payload])), arrived]);
    }
    expect(lines).toEqual([expect.stringMatching(/64 MB for frozen/)]);
  });

  it('refuses a bad topic before sending anything, and a packet over its cap', async () => {
    const { url } = await embedded();
    const outside = await outsideClient(url, '#');
    const { publisher } = openPublisher({ urls: [url] });
    for (const topic of ['', 'a/#', 'a\0', '\ud800', 'é'.repeat(40_000)]) {
      await expect(publisher.publish([...to('ok', ['no']), ...to(topic, ['no'])])).rejects.toThrow(Rejection);
    }
    await expect(publisher.publish(to('big', [Buffer.alloc(33 * 2 ** 20)]))).rejects.toThrow(/too large/);
    await publisher.publish(to('ok/温度', ['yes']));
    expect(await outside.received(1)).toMatchObject([{ topic: 'ok/温度' }]);
  });
});
