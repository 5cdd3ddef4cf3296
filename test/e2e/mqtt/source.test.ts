import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fromMqtt, toMqtt } from 'freshet/operators';
import { describe, expect, it, onTestFinished } from 'vitest';
import { splitPayload } from '../../../src/formats/split-payload.js';
import { deferred } from '../../../src/platform/async.js';
import { testContext } from '../../../src/testing/index.js';
import { lacks, until } from '../../support/basics.js';
import { embedded } from '../../support/in-process/embedded.js';
import { startMosquitto } from '../../support/mosquitto.js';
import { outsideClient } from '../../support/mqtt-client.js';
import { startNats } from '../../support/nats-server.js';
import { sourceNode } from '../../support/in-process/source-node.js';

const numbered = (count) => Array.from({ length: count }, (_, i) => String(i));

describe.for([
  ['the embedded broker', embedded, { embedded: true }],
  ['Mosquitto', startMosquitto, {}, 'mosquitto'],
  ['Mosquitto under MQTT 3.1.1', startMosquitto, { protocolVersion: 4 }, 'mosquitto'],
  ['NATS', startNats, {}, 'nats-server'],
])('fromMqtt on %s', ([, startBroker, settings, program]) => {
  const missing = program && lacks(program);
  async function setUp({ skip }) {
    if (missing) skip();
    const { url } = await startBroker();
    const outside = await outsideClient(url);
    const send = (texts) => Promise.all(texts.map((text) => outside.publish('in', text)));
    return { url, node: await sourceNode(url, settings), outside, send };
  }

  it('acknowledges nothing before it is synced', async (test) => {
    const { node, send } = await setUp(test);
    const first = await node.open(fromMqtt('in'));
    const [asked, done] = [deferred(), deferred()];
    first.folder.sync = () => (asked.resolve(), done.promise);
    await send(['a', 'b']);
    await Promise.all([asked.promise, node.through('b')]);
    const crashed = first.crash();
    await until(() => !first.log.connected);
    done.resolve();
    await crashed;

    const second = await node.open(fromMqtt('in'));
    await until(() => second.drops().redelivered === 2);
    expect(node.texts()).toEqual(['a', 'b']);
  });

  it('logs each message once when acknowledgements are lost, however often it starts', async (test) => {
    const { node, send } = await setUp(test);
    const first = await node.open(fromMqtt('in'));
    first.mute();
    await send(['same', 'same']);
    await until(() => node.texts().length === 2);
    await first.crash();
    await send(['same', 'next']);
    const second = await node.open(fromMqtt('in'));
    await node.through('next');
    await second.stop();

    const third = await node.open(fromMqtt('in'));
    await until(() => (second.drops().redelivered ?? 0) + (third.drops().redelivered ?? 0) === 2);
    await send(['last']);
    expect(await node.through('last')).toEqual(['same', 'same', 'same', 'next', 'last']);
  });

  it('takes each of a door’s equal messages, across restarts and a crash', async (test) => {
    const { node, send } = await setUp(test);
    for (const [count, end] of [
      [1, 'stop'],
      [6, 'stop'],
      [2, 'crash'],
      [4, 'stop'],
    ]) {
      const source = await node.open(fromMqtt('in'));
      for (let i = 0; i < count; i++) {
        const position = source.log.position + 1;
        await send(['open']);
        await until(() => source.log.log.released === position, 10_000);
      }
      await source[end]();
      expect(source.drops()).toEqual({});
    }
    expect(node.texts()).toHaveLength(13);
  });

  it('takes nothing while the log is full, and then everything', async (test) => {
    const { node, send } = await setUp(test);
    const { log } = await node.open(fromMqtt('in'), { maxBytes: 2 ** 16 });
    const sent = numbered(900).map((text) => text.padEnd(2_000));
    await send(sent);
    const taken = [];
    while (taken.length < sent.length) {
      await until(() => log.full || log.position === sent.length);
      expect(log.log.end - taken.length).toBeLessThan(sent.length);
      taken.push(...node.texts().slice(taken.length - log.log.start));
      log.trim(log.log.offsetAt(taken.length));
    }
    expect(taken).toEqual(sent);
  });

  it('takes one copy of a message that several filters match', async (test) => {
    const { node, outside } = await setUp(test);
    await outside.publish('home/hall/temp', 'retained', { retain: true });
    await node.open(fromMqtt(['home/:device/temp', 'home/#', 'a/+/c', 'a/b/+']));
    for (const topic of ['home/door/temp', 'a/b/c', 'a/x/y', 'a/x/c']) await outside.publish(topic, topic);
    expect(await node.through('a/x/c')).toEqual(['retained', 'home/door/temp', 'a/b/c', 'a/x/c']);
    expect(node.values()[1].fields).toEqual({ device: 'door' });
  });

  it('leaves a removed source what was queued for it, and not what its successor took', async (test) => {
    const { node, send } = await setUp(test);
    await (await node.open(fromMqtt('in'), { step: 'old' })).stop();
    await send(['between']);
    const successor = await node.open(fromMqtt(['in', 'other']), { step: 'new' });
    await send(['taken']);
    await node.through('taken', 'new');
    await successor.stop();

    await node.open(fromMqtt('in'), { step: 'old' });
    await send(['last']);
    await node.through('last', 'old');
    // NATS ends a queue with its subscription.
    expect(node.texts('old')).toEqual(startBroker === startNats ? ['last'] : ['between', 'last']);
  });

  it('reads through a shared subscription, or says that the broker has none', async (test) => {
    const { node, send } = await setUp(test);
    const { failure } = await node.open(fromMqtt('$share/group/in'));
    if (startBroker !== startMosquitto) return expect(failure).toMatch(/no shared subscriptions/);
    await send(['shared']);
    expect([failure, await node.through('shared')]).toEqual([undefined, ['shared']]);
  });

  it('takes a retained message once, and gives up old filters', async (test) => {
    const { node, outside } = await setUp(test);
    await outside.publish('kept', 'kept', { retain: true });
    await outside.publish('new', 'new', { retain: true });
    const first = await node.open(fromMqtt(['kept', 'old']));
    await node.through('kept');
    await first.stop();

    const second = await node.open(fromMqtt(['kept', 'new']));
    await node.through('new');
    await outside.publish('old', 'old');
    await outside.publish('new', 'last');
    expect(await node.through('last')).toEqual(['kept', 'new', 'last']);
    expect(Object.keys(second.drops())).toEqual(['retained']);
    await second.stop();

    for (const filters of [['end'], ['end', '+']]) {
      const later = await node.open(fromMqtt(filters));
      await outside.publish('end', filters.join());
      await node.through(filters.join());
      await later.stop();
    }
    expect(node.values().filter(({ topic }) => topic !== 'end')).toHaveLength(3);
  });

  it('follows the prefix, --topic and onEach, and rejects a large payload', async (test) => {
    const { node, outside } = await setUp(test);
    const overrides = { topicPrefix: 'simulated/', topicOverride: 'tele/:device', onEach: true };
    const context = await node.open(fromMqtt('in', { maxBytes: 4 }), overrides);
    await outside.publish('tele/a', 'live');
    await outside.publish('simulated/tele/a', 'large');
    await outside.publish('simulated/tele/a', 'ok');
    expect(await node.through('ok')).toEqual(['ok']);
    expect(node.values()[0]).toMatchObject({ topic: 'tele/a', fields: { device: 'a', node: 'test' } });
    expect(context.rejected).toEqual(['the payload has 5 bytes, over the limit of 4']);
  });
});

it.skipIf(lacks('mosquitto'))("passes a frame in parts through a step's own capped broker", async () => {
  const { url } = await startMosquitto({ config: ['max_packet_size 2000000'], users: { camera: 'secret' } });
  process.env.CAMERA_PASSWORD = 'secret';
  onTestFinished(() => void delete process.env.CAMERA_PASSWORD);
  const broker = { url, username: 'camera', passwordEnv: 'CAMERA_PASSWORD' };
  const node = await sourceNode(url);
  await node.open(fromMqtt('frames', { broker: { ...broker, version: '5' } }));

  const frame = Buffer.alloc(5_000_000, 'a frame');
  const writer = await toMqtt({ topic: 'frames', split: true, broker }).open(testContext());
  await writer.write([{ value: frame, id: '1', key: '', now: 0 }]);
  await writer.close();
  await until(() => node.values().length);
  expect(node.values().map(({ payload }) => frame.equals(payload))).toEqual([true]);
});

describe.skipIf(lacks('mosquitto'))('fromMqtt, on a Mosquitto', () => {
  async function setUp(config, settings) {
    const broker = await startMosquitto({ config });
    const outside = await outsideClient(broker.url);
    const send = (payloads) => Promise.all(payloads.map((payload) => outside.publish('in', payload)));
    return { broker, send, node: await sourceNode(broker.url, settings) };
  }

  it('skips as many redeliveries as were in flight', async () => {
    const { node, send } = await setUp([]);
    const first = await node.open(fromMqtt('in'));
    first.mute();
    await send(numbered(5_000));
    await until(() => first.log.position === 5_000);
    await first.crash();
    const second = await node.open(fromMqtt('in'));
    await until(() => second.drops().redelivered === 5_000);
    expect(node.texts()).toEqual(numbered(5_000));
  });

  it('keeps pace with a window of one message', async () => {
    const { node, send } = await setUp(['max_inflight_messages 1'], { protocolVersion: 4 });
    await node.open(fromMqtt('in'));
    await send(numbered(300));
    expect(await node.through('299')).toEqual(numbered(300));
  });

  it('keeps the parts that it had to acknowledge through a crash', async () => {
    const { node, send } = await setUp(['max_inflight_messages 2'], { protocolVersion: 4 });
    const whole = Buffer.alloc(4_000, 'a frame');
    const parts = splitPayload(whole, 1_024);
    const first = await node.open(fromMqtt('in'));
    await send([...parts.slice(0, 2), 'behind']);
    await node.through('behind');
    await first.crash();
    await node.open(fromMqtt('in'));
    await send(parts.slice(2));
    expect(await node.through(whole.toString())).toHaveLength(2);
  });

  it('keeps every part of a payload that it rejects, and a damaged part spoils no other', async () => {
    const { node, send } = await setUp([]);
    const [large, altered, sound] = [9_000, 3_000, 2_500].map((bytes) => Buffer.alloc(bytes, 'a frame'));
    const [alteredParts, soundParts] = [splitPayload(altered, 1_024), splitPayload(sound, 1_024)];
    alteredParts[1][100]++;
    const cutShort = soundParts[1].subarray(0, 100);
    const first = await node.open(fromMqtt('in', { maxBytes: 4_000 }));
    await send([...splitPayload(large, 1_024), ...alteredParts, soundParts[0], cutShort]);
    await until(() => first.letters.length === 3);
    expect(first.letters.map(({ payload }) => payload)).toEqual([
      large,
      Buffer.concat(alteredParts),
      cutShort,
    ]);
    await first.stop();
    await node.open(fromMqtt('in'));
    await send(soundParts.slice(1));
    expect(await node.through(sound.toString())).toHaveLength(1);
  });

  it('takes each retained message once, though it crashes among them', async () => {
    const { node, broker } = await setUp(['max_inflight_messages 2'], { protocolVersion: 4 });
    const outside = await outsideClient(broker.url);
    await Promise.all(numbered(200).map((n) => outside.publish(`in/${n}`, n, { retain: true })));
    const first = await node.open(fromMqtt('in/#'), { maxBytes: 2_048 });
    await until(() => first.log.full);
    await first.crash();
    expect(node.texts().length).toBeLessThan(200);
    const second = await node.open(fromMqtt('in/#'));
    await outside.publish('in/last', 'last');
    await node.through('last');
    await second.stop();
    await node.open(fromMqtt('in/#'));
    await outside.publish('in/end', 'end');
    expect((await node.through('end')).sort()).toEqual([...numbered(200), 'end', 'last'].sort());
  });

  it('tells of changed session metadata, and counts nothing twice', async () => {
    const { node, send, broker } = await setUp([]);
    await (await outsideClient(broker.url)).publish('in', 'kept', { retain: true });
    const first = await node.open(fromMqtt('in'));
    const folder = join(node.storeDir, 'mqtt-sessions');
    const note = join(folder, readdirSync(folder)[0]);
    await until(() => readFileSync(note, 'utf8').includes('"used":["in"]'));
    await first.stop();
    writeFileSync(note, readFileSync(note, 'utf8').replace('"used":["in"]', '"used":["im"]'));
    const { warnings } = await node.open(fromMqtt('in'));
    await send(['last']);
    expect(await node.through('last')).toEqual(['kept', 'last']);
    expect(warnings).toEqual([expect.stringContaining(`${note} is damaged`)]);
  });

  it('tells of QoS 0', async () => {
    const { node } = await setUp(['max_qos 0']);
    const { log } = await node.open(fromMqtt('in'));
    expect(log.status().lossWarnings).toEqual([expect.stringMatching(/"in" only QoS 0.*max_qos/)]);
  });

  it('tells once of a lost session', async () => {
    const { node, broker } = await setUp([]);
    const { log, warnings } = await node.open(fromMqtt('in'));
    expect(warnings).toEqual([]);
    for (let restarts = 0; restarts < 2; restarts++) {
      await broker.stop();
      await until(() => !log.connected);
      await broker.start();
      await until(() => log.connected);
    }
    expect(warnings).toEqual([expect.stringMatching(/lost this source's session.*persistence true/)]);
  });

  it('tells of what the broker dropped while it was away', async () => {
    const { node, send, broker } = await setUp(['max_queued_messages 10', 'sys_interval 1']);
    const first = await node.open(fromMqtt('in'));
    const watcher = await outsideClient(broker.url, ['$SYS/broker/uptime']);
    await watcher.received(2);
    await first.stop();
    await send(numbered(20));
    const { log } = await node.open(fromMqtt('in'));
    await until(() => log.lossWarnings.size > 0);
    expect([first.warnings, log.status().lossWarnings]).toEqual([
      [],
      [expect.stringContaining('max_queued_messages')],
    ]);
  });
});
