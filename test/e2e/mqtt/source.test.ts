import { fromMqtt, toMqtt } from 'freshet/operators';
import { describe, expect, it, onTestFinished } from 'vitest';
import { deferred } from '../../../src/platform/async.js';
import { testContext } from '../../../src/testing/context.js';
import { lacks, tempDir, until } from '../../support/basics.js';
import { embedded } from '../../support/embedded.js';
import { mosquitto } from '../../support/mosquitto.js';
import { outsideClient } from '../../support/mqtt-client.js';

/** A node whose log and disk outlive each opening of a source. */
function nodeOn(url) {
  const storeDir = tempDir();
  const log = [];
  async function open(source, overrides = {}) {
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    const context = testContext({
      broker: { urls: [url] },
      storeDir,
      signal: stop.signal,
      logId: 'log',
      full: false,
      recent: () => log.slice(-1_024),
      accept: async (value, receipt) => void log.push({ value, receipt }),
      drops: [],
      drop: (reason) => context.drops.push(reason),
      rejected: [],
      reject: (_value, reason) => context.rejected.push(reason),
      setConnected: (connected) => (context.connected = connected),
      fail: (message) => (context.failure = message),
      stop: () => stop.abort(),
      ...overrides,
    });
    await source.open(context);
    await until(() => context.connected || context.failure);
    return context;
  }
  const texts = () => log.map(({ value }) => Buffer.from(value.payload).toString());
  return { log, open, texts, through: (last) => until(() => texts().includes(last) && texts()) };
}

const never = new Promise(() => {});

describe.for([
  ['the embedded broker', embedded, false],
  ['Mosquitto', mosquitto, lacks('mosquitto')],
])('fromMqtt on %s', ([, startBroker, missing]) => {
  async function setUp({ skip }) {
    if (missing) skip();
    const { url } = await startBroker();
    return { url, node: nodeOn(url), outside: await outsideClient(url) };
  }

  it('logs each message once across a stop between logging and acknowledging', async (test) => {
    const { node, outside } = await setUp(test);
    let offered = 0;
    const first = await node.open(fromMqtt('in'), {
      // Two are written but never confirmed, and the third is lost.
      accept(value, receipt) {
        if (++offered <= 2) node.log.push({ value, receipt });
        return never;
      },
    });
    for (const text of ['same', 'same', 'same']) await outside.publish('in', text);
    await until(() => offered === 3);
    first.stop();
    await outside.publish('in', 'last');
    await node.open(fromMqtt('in'));
    expect(await node.through('last')).toEqual(['same', 'same', 'same', 'last']);
  });

  it('takes nothing while the log is full, and then everything', async (test) => {
    const { node, outside } = await setUp(test);
    const [asked, room] = [deferred(), deferred()];
    const context = await node.open(fromMqtt('in'), { room: () => (asked.resolve(), room.promise) });
    context.full = true;
    const sent = Array.from({ length: 700 }, (_, i) => String(i));
    await Promise.all([asked.promise, ...sent.map((text) => outside.publish('in', text))]);
    expect(node.log).toEqual([]);
    context.full = false;
    room.resolve();
    expect(await node.through('699')).toEqual(sent);
  });

  it('takes a retained message once, and gives up old filters', async (test) => {
    const { node, outside } = await setUp(test);
    await outside.publish('kept', 'kept', { retain: true });
    await outside.publish('new', 'new', { retain: true });
    const first = await node.open(fromMqtt(['kept', 'old']));
    await node.through('kept');
    first.stop();

    const second = await node.open(fromMqtt(['kept', 'new']));
    await node.through('new');
    await outside.publish('old', 'old');
    await outside.publish('new', 'last');
    expect(await node.through('last')).toEqual(['kept', 'new', 'last']);
    expect(new Set(second.drops)).toEqual(new Set(['retained']));
    second.stop();

    for (const filters of [['end'], ['end', '+']]) {
      const later = await node.open(fromMqtt(filters));
      await outside.publish('end', filters.join());
      await node.through(filters.join());
      later.stop();
    }
    expect(node.log.filter(({ value }) => value.topic !== 'end')).toHaveLength(3);
  });

  it('follows the prefix, --topic and onEach, and rejects a large payload', async (test) => {
    const { node, outside } = await setUp(test);
    const overrides = { topicPrefix: 'simulated/', topicOverride: 'tele/:device', onEach: true };
    const context = await node.open(fromMqtt('in', { maxBytes: 4 }), overrides);
    await outside.publish('tele/a', 'live');
    await outside.publish('simulated/tele/a', 'large');
    await outside.publish('simulated/tele/a', 'ok');
    expect(await node.through('ok')).toEqual(['ok']);
    expect(node.log[0].value).toMatchObject({ topic: 'tele/a', fields: { device: 'a', node: 'test' } });
    expect(context.rejected).toEqual(['the payload has 5 bytes, over the limit of 4']);
  });
});

it.skipIf(lacks('mosquitto'))("passes a frame in parts through a step's own capped broker", async () => {
  const { url } = await mosquitto({ config: ['max_packet_size 2000000'], users: { camera: 'secret' } });
  process.env.CAMERA_PASSWORD = 'secret';
  onTestFinished(() => void delete process.env.CAMERA_PASSWORD);
  const broker = { url, username: 'camera', passwordEnv: 'CAMERA_PASSWORD' };
  const node = nodeOn(url);
  await node.open(fromMqtt('frames', { broker: { ...broker, version: '5' } }));

  const frame = Buffer.alloc(5_000_000, 'a frame');
  const writer = await toMqtt({ topic: 'frames', split: true, broker }).open(testContext());
  await writer.write([{ value: frame, id: '1', key: '', now: 0 }]);
  await writer.close();
  await until(() => node.log.length);
  expect(node.log.map(({ value }) => frame.equals(value.payload))).toEqual([true]);
});
