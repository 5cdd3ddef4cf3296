import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { deferred } from '../../../src/platform/async.js';
import { DiskFolder } from '../../../src/log/folder.js';
import { encodePubacks, encodePublish } from '../../../src/transport/mqtt/packets.js';
import { tempDir, until } from '../../support/basics.js';
import { outsideClient } from '../../support/mqtt-client.js';
import {
  brokerIn,
  crashCopy,
  numbers,
  persistent,
  publisherOn,
  retainedOn,
  sourceOf,
  subscribeAndLeave,
  subscribeSource,
  textsFor,
} from './clients.js';

/** A persistent subscriber that acknowledges only when told to. */
async function manual(url, clientId) {
  const { default: mqtt } = await import('mqtt');
  const client = mqtt.connect(url, { ...persistent(clientId), protocolVersion: 4 });
  onTestFinished(() => client.endAsync(true));
  const got = [];
  client.handleMessage = ({ messageId, payload, dup }, next) => {
    got.push({ id: messageId, text: String(payload), dup });
    next(new Error('acknowledged later'));
  };
  const { sessionPresent } = await new Promise((resolve) => client.once('connect', resolve));
  function acknowledge(messages) {
    client.stream.write(Buffer.concat([encodePubacks(messages.map(({ id }) => id)), Buffer.from([0xc0, 0])]));
    return new Promise((resolve) => client.on('packetreceive', ({ cmd }) => cmd === 'pingresp' && resolve()));
  }
  return { client, got, sessionPresent, acknowledge };
}

function spyOnDisk(method) {
  const real = DiskFolder.prototype[method];
  const spy = vi.spyOn(DiskFolder.prototype, method);
  onTestFinished(() => spy.mockRestore());
  return { spy, real };
}

describe('a persistent session', () => {
  it.each([1, 2])('gets a message before its sync, which the publisher waits for (QoS %i)', async (qos) => {
    const { url } = await brokerIn(tempDir());
    const reader = await outsideClient(url, 'in', persistent('reader'));
    const synced = deferred();
    const { spy, real } = spyOnDisk('sync');
    spy.mockImplementation(function (names) {
      return synced.promise.then(() => real.call(this, names));
    });
    const publisher = await publisherOn(url);
    const answers = [];
    publisher.client.on('packetreceive', ({ cmd }) => /^pub(ack|rec)$/.test(cmd) && answers.push(cmd));
    const sent = [publisher.send('in', numbers(3), { qos }), publisher.send('unread', ['3'], { qos })];
    await reader.received(3);
    await publisher.roundTrip();
    expect(answers).toEqual([]);
    synced.resolve();
    await Promise.all(sent);
    expect(publisher.acknowledged).toEqual(numbers(4));
    expect(reader.texts()).toEqual(numbers(3));
  });

  it('gets again after a crash what it had not acknowledged, with the same ids', async () => {
    const folder = tempDir();
    const first = await brokerIn(folder);
    const before = await manual(first.url, 'reader');
    await before.client.subscribeAsync(['in/#', 'in/+'], { qos: 1 });
    await (await publisherOn(first.url)).send('in/a', numbers(3_000));
    await until(() => before.got.length === 3_000);
    await before.acknowledge(before.got.slice(0, 1_000));

    const second = await brokerIn(crashCopy(folder));
    await (await publisherOn(second.url)).send('in/a', ['new']);
    const after = await manual(second.url, 'reader');
    await until(() => after.got.length === 2_001);
    expect([before.sessionPresent, after.sessionPresent]).toEqual([false, true]);
    expect(before.got.some(({ dup }) => dup)).toBe(false);
    const fresh = after.got.pop();
    expect(after.got).toEqual(before.got.slice(1_000).map((message) => ({ ...message, dup: true })));
    expect(fresh).toMatchObject({ text: 'new', dup: false });
    expect(before.got.map(({ id }) => id)).not.toContain(fresh.id);
  });

  it('is ended, with a report, when its queue is past the cap', async () => {
    const { url, lines } = await brokerIn(tempDir(), { limits: { queuedBytes: 2 ** 20 } });
    await subscribeAndLeave(url, 'out', 'gone');
    const publisher = await publisherOn(url);
    for (let i = 0; i < 5; i++) await publisher.publish('out', Buffer.alloc(2 ** 19));
    expect(lines).toEqual([expect.stringMatching(/session of "gone", with 4 messages undelivered: .* 1 MB/)]);
    expect((await manual(url, 'gone')).sessionPresent).toBe(false);
  });

  it('outlives a full disk, unless its own queue is large', async () => {
    const { url, lines } = await brokerIn(tempDir());
    await subscribeAndLeave(url, 'small', 'modest');
    await subscribeAndLeave(url, 'large', 'greedy');
    const publisher = await publisherOn(url);
    await publisher.publish('large', Buffer.alloc(17 * 2 ** 20));
    await publisher.send('small', ['0']);
    const { spy } = spyOnDisk('write');
    spy.mockImplementation(() => {
      throw new Error('no space left on device');
    });
    publisher.start('small', ['1']);
    await until(() => lines.length);
    const sent = publisher.send('small', ['2']);
    await until(() => lines.some((line) => line.includes('ended the session of "greedy"')));
    spy.mockRestore();
    await sent;
    const { got } = await manual(url, 'modest');
    await until(() => got.length === 3);
    expect(got.map(({ text }) => text)).toEqual(numbers(3));
  });

  it('gets a will, and one copy of a QoS 2 message that is sent twice', async () => {
    const { url } = await brokerIn(tempDir());
    const reader = await outsideClient(url, 'in', persistent('reader'));
    const will = { topic: 'in', payload: 'gone', qos: 1 };
    const { client } = await outsideClient(url, [], { reconnectPeriod: 0, will });
    const packet = encodePublish({ topic: 'in', payload: 'once' }, 7, 4).fill(0x34, 0, 1);
    client.stream.write(Buffer.concat([packet, packet]));
    await reader.received(1);
    client.stream.end();
    await reader.received(2);
    expect(reader.texts()).toEqual(['once', 'gone']);
  });

  it('is ended by a clean connection, for good', async () => {
    const folder = tempDir();
    const first = await brokerIn(folder);
    await subscribeAndLeave(first.url, 'out', 'reader');
    await outsideClient(first.url, [], { clientId: 'reader', reconnectPeriod: 0 });
    await first.close();
    expect((await manual((await brokerIn(folder)).url, 'reader')).sessionPresent).toBe(false);
  });

  it('keeps its queue when its subscriptions are damaged', async () => {
    const folder = tempDir();
    const first = await brokerIn(folder);
    await subscribeAndLeave(first.url, 'out', 'reader');
    await (await publisherOn(first.url)).send('out', numbers(5));
    await first.close();
    const file = join(folder, 'sessions', readdirSync(join(folder, 'sessions'))[0], 'session');
    writeFileSync(file, readFileSync(file).fill(0, 20, 21));

    const { url, lines } = await brokerIn(folder);
    expect(lines).toEqual([expect.stringMatching(/damaged: the 5 messages there are kept/)]);
    const { got } = await manual(url, 'reader');
    await until(() => got.length === 5);
  });
});

describe('a publisher of what a source reads', () => {
  async function withSource(more = {}, folder = tempDir(), clientId = 'freshet1') {
    const source = sourceOf('in/#');
    const broker = await brokerIn(folder, { only: { job: 'a', sources: [source] }, ...more });
    await subscribeSource(broker, 'a', source, clientId);
    return { ...broker, publisher: await publisherOn(broker.url) };
  }

  it('waits until the source has subscribed, while other traffic flows', async () => {
    const source = sourceOf('in/#');
    const { url, ...broker } = await brokerIn(tempDir(), { only: { job: 'a', sources: [source] } });
    const hasty = await publisherOn(url);
    await hasty.send('in/a', ['at most once'], { qos: 0 });
    await hasty.client.endAsync();
    const publisher = await publisherOn(url);
    publisher.start('in/a', numbers(3));
    await publisher.roundTrip();
    await (await publisherOn(url)).send('out', ['result']);
    expect(publisher.acknowledged).toEqual([]);

    await subscribeSource({ url, ...broker }, 'a', source, 'own-choice');
    await until(() => publisher.acknowledged.length === 3);
    expect((await textsFor(url, 'own-choice', 4)).sort()).toEqual([...numbers(3), 'at most once']);
  });

  it('waits while the queue is at its cap, and the session is not ended', async () => {
    const { url, lines, publisher } = await withSource({ limits: { sourceBytes: 2 ** 21, queuedBytes: 1 } });
    const payloads = numbers(100).map((text) => text.padEnd(2 ** 16));
    publisher.start('in/a', payloads);
    await until(() => lines.length === 2);
    expect(lines).toEqual([
      expect.stringMatching(/will have to wait once 2 MB/),
      expect.stringMatching(/makes publishers wait: 2 MB are queued/),
    ]);
    expect(publisher.acknowledged.length).toBeLessThan(payloads.length);
    expect((await textsFor(url, 'freshet1', 100)).map(Number)).toEqual(numbers(100).map(Number));
  });

  it('waits while writes fail', async () => {
    const { url, lines, publisher } = await withSource();
    const { spy } = spyOnDisk('write');
    spy.mockImplementation(() => {
      throw new Error('no space left on device');
    });
    const sent = publisher.send('in/a', numbers(50));
    await until(() => lines.length);
    await publisher.roundTrip();
    expect(publisher.acknowledged).toEqual([]);
    spy.mockRestore();
    await sent;
    expect(await textsFor(url, 'freshet1', 50)).toEqual(numbers(50));
  });

  it('loses nothing when the source starts afresh under a new id', async () => {
    const folder = tempDir();
    const first = await withSource({}, folder);
    await first.publisher.send('in/a', numbers(10));
    await first.close();

    const source = sourceOf('in/#');
    const second = await brokerIn(folder, { only: { job: 'a', sources: [source] } });
    const sent = (await publisherOn(second.url)).send('in/a', numbers(10, 10));
    await outsideClient(second.url, [], { clientId: 'freshet1', reconnectPeriod: 0 });
    await subscribeSource(second, 'a', source, 'freshet2');
    await sent;
    expect(await textsFor(second.url, 'freshet2', 20)).toEqual(numbers(20));
    await second.close();
    expect(readdirSync(join(folder, 'sessions'))).toHaveLength(1);
    expect(second.lines).toEqual([]);
  });

  it('waits through a redeploy that adds a filter', async () => {
    const { url, publisher, ...broker } = await withSource();
    await publisher.send('in/a', ['0']);
    const wider = sourceOf('#');
    broker.expect('a', [wider]);
    const sent = publisher.send('new', ['1']);
    await publisher.roundTrip();
    await subscribeSource({ url, ...broker }, 'a', wider, 'freshet1');
    await sent;
    expect(await textsFor(url, 'freshet1', 2)).toEqual(numbers(2));
  });

  it('does not wait for an outside subscriber with the same filter', async () => {
    const source = sourceOf('in/#');
    const { url, lines, ...broker } = await brokerIn(tempDir(), {
      only: { job: 'a', sources: [source] },
      limits: { queuedBytes: 1 },
    });
    await subscribeAndLeave(url, 'in/#', 'gone');
    await subscribeSource({ url, ...broker }, 'a', source, 'freshet1');
    const publisher = await publisherOn(url);
    for (let i = 0; i < 5; i++) await publisher.publish('in/a', Buffer.alloc(2 ** 19));
    expect(lines).toEqual([expect.stringMatching(/ended the session of "gone"/)]);
  });
});

describe('retained messages', () => {
  it('outlive a crash, in files that do not grow for ever', async () => {
    const folder = tempDir();
    const publisher = await publisherOn((await brokerIn(folder)).url);
    const retain = { retain: true };
    await publisher.send('old', ['kept'], retain);
    await publisher.send('cleared', ['set', ''], retain);
    for (const text of numbers(60)) await publisher.send('busy', [text.padEnd(2 ** 18)], retain);
    await publisher.send('old', ['kept'], { retain: false });
    const files = readdirSync(join(folder, 'retained')).map((name) => join(folder, 'retained', name));
    expect(files.reduce((sum, file) => sum + statSync(file).size, 0)).toBeLessThan(7 * 2 ** 20);
    expect(await retainedOn((await brokerIn(crashCopy(folder))).url)).toEqual({ old: 'kept', busy: '59' });
  });

  it('are refused past the limit, with a warning', async () => {
    const { url, lines } = await brokerIn(tempDir(), { limits: { retainedTopics: 1 } });
    const publisher = await publisherOn(url);
    for (const topic of ['a', 'b']) await publisher.send(topic, ['1', '2'], { retain: true });
    expect(await retainedOn(url)).toEqual({ a: '2' });
    expect(lines).toEqual([expect.stringMatching(/"b" is delivered but not retained/)]);
  });
});
