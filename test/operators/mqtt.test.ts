import fc from 'fast-check';
import { mqtt, Rejection } from 'freshet';
import { fromMqtt, joinParts, toMqtt, topicLevel } from 'freshet/operators';
import { describe, expect, it } from 'vitest';
import { disjointCover } from '../../operators/mqtt/disjoint-cover.js';
import { PartJoiner, splitPayload } from '../../src/formats/split-payload.js';
import { testContext } from '../../src/testing/index.js';
import { encodePublish, packetSizeGuard } from '../../src/transport/mqtt/packets.js';

const payload = Buffer.from('1');
const offer = (source, topic) => source.fromMessage({ topic, payload });

async function published(sink, values, overrides = {}) {
  const sent = [];
  const publisher = { publish: async (messages) => void sent.push(...messages) };
  const writer = await sink.open(testContext({ publisher, ...overrides }));
  await writer.write(values.map((value, i) => ({ value, id: `r${i}`, key: '', now: 0 })));
  return sent;
}

describe('fromMqtt', () => {
  it.each([
    ['a/#', 'a', true],
    ['a/#', 'a/b/c', true],
    ['a/#', 'ab', false],
    ['a/+', 'a/', true],
    ['a/+', 'a/b/c', false],
    ['a.(b', 'a.(b', true],
    ['a.b', 'axb', false],
    ['$share/group/a/+', 'a/b', true],
    ['#', 'a/b', true],
    ['#', '$SYS/uptime', false],
    ['#', 'freshet/test/out/step', false],
    ['freshet/other/out/#', 'freshet/other/out/step', true],
  ])('on %s, takes %s: %s', (filter, topic, taken) => {
    expect(offer(fromMqtt(filter), topic) !== undefined).toBe(taken);
  });

  it('names levels and leaves out exclusions', () => {
    const source = fromMqtt(['tele/:device/SENSOR', 'z/:__proto__/#'], { exclude: 'z/bridge/#' });
    expect(source.topics).toEqual(['tele/+/SENSOR', 'z/+/#']);
    expect(offer(source, 'tele/cold room/SENSOR').fields).toEqual({ device: 'cold room' });
    expect(Object.entries(offer(source, 'z/door').fields)).toEqual([['__proto__', 'door']]);
    expect(offer(source, 'z/bridge/state')).toBeUndefined();
  });

  it('subscribes so that exactly one subscription matches each topic that it wants', () => {
    const levels = (...names) => fc.array(fc.constantFrom(...names), { minLength: 1, maxLength: 3 });
    const filter = fc.tuple(levels('a', 'b', '+', '$s'), fc.constantFrom('', '/#'));
    const filters = fc.array(
      filter.map(([start, end]) => start.join('/') + end),
      { minLength: 1, maxLength: 5 },
    );
    const property = fc.property(filters, levels('a', 'b', 'c', '$s'), (given, topic) => {
      const copies = (list) => list.filter((each) => offer(fromMqtt(each), topic.join('/'))).length;
      expect(copies(disjointCover(given))).toBeOneOf(copies(given) > 0 ? [1] : [0, 1]);
    });
    fc.assert(property, { seed: 1, numRuns: 1_000 });
    expect(disjointCover(['a/+', 'b/#', 'b/c'])).toEqual(['a/+', 'b/#']);
    expect(fromMqtt(['$share/g/a/#', 'a/b']).problem).toMatch(/overlap/);
  });

  it('refuses a bad filter, and a password in the code', () => {
    expect(fromMqtt('a/#/b').problem).toMatch(/misplaces a wildcard/);
    expect(fromMqtt([]).problem).toMatch(/at least one filter/);
    expect(fromMqtt('a', { broker: 'mqtt://me:secret@host' }).problem).toMatch(/login out of the URL/);
  });
});

describe('toMqtt', () => {
  it('sends objects as JSON with an id, and text and bytes as they are', async () => {
    const values = [
      { a: 1 },
      {},
      { id: 'mine' },
      'text',
      payload,
      7,
      { bins: Float32Array.of(1, 2), payload },
    ];
    const sent = await published(toMqtt(), values);
    expect(sent[0].topic).toBe('freshet/test/out/step');
    expect(sent.map((message) => message.payload)).toEqual([
      '{"id":"r0","a":1}',
      '{"id":"r1"}',
      '{"id":"mine"}',
      'text',
      payload,
      '7',
      '{"id":"r6","bins":[1,2],"payload":"MQ=="}',
    ]);
  });

  it("batches by topic, and keeps a simulation off the sink's own broker", async () => {
    const sink = toMqtt({
      topic: ({ to }) => to,
      batch: true,
      id: false,
      retain: true,
      broker: 'mqtt://own',
    });
    const simulation = { simulated: true, topicPrefix: 'simulated/' };
    expect(await published(sink, [{ to: 'a' }, { to: 'b' }, { to: 'a' }], simulation)).toEqual([
      { topic: 'simulated/a', payload: '[{"to":"a"},{"to":"a"}]', retain: true },
      { topic: 'simulated/b', payload: '[{"to":"b"}]', retain: true },
    ]);
  });

  it('rejects a result that has no topic or no JSON', async () => {
    const loop = {};
    loop.loop = loop;
    await expect(published(toMqtt(), [loop])).rejects.toThrow(Rejection);
    await expect(published(toMqtt(), [undefined])).rejects.toThrow(Rejection);
    for (const topic of [(value) => value.name, (value) => value.a.b, () => 'a/+']) {
      await expect(published(toMqtt({ topic }), [{}])).rejects.toThrow(Rejection);
    }
  });

  it('makes any text one topic level, reversibly', () => {
    const property = fc.property(fc.string({ unit: 'binary', minLength: 1 }), (text) => {
      expect(mqtt.topicProblem(topicLevel(text))).toBeUndefined();
      expect(decodeURIComponent(topicLevel(text))).toBe(text);
    });
    fc.assert(property, { seed: 1 });
    expect(topicLevel('Kühl raum/#1.+')).toBe('Kühl%20raum%2F%231%2E%2B');
  });
});

describe('parts', () => {
  const whole = Buffer.from(Array.from({ length: 5_000 }, (_, i) => i % 251));
  const parts = splitPayload(whole, 1_024);

  it('are made only on request, and join in any order', async () => {
    expect(await published(toMqtt(), [whole])).toHaveLength(1);
    const sent = (await published(toMqtt({ split: 1_024 }), [whole])).map((message) => message.payload);
    expect(Math.max(...sent.map((part) => part.length))).toBe(1_024);
    expect(joinParts([...sent, sent[0]].reverse())).toEqual(whole);
    expect(joinParts(Buffer.concat(sent.flatMap((part) => [part, Buffer.from('\n')])))).toEqual(whole);
    expect(joinParts(whole)).toEqual(whole);
  });

  it('are refused when missing, altered or of a later version', () => {
    const altered = (at) => [parts[0].map((byte, i) => (i === at ? byte + 1 : byte)), ...parts.slice(1)];
    expect(() => joinParts(parts.slice(1))).toThrow('only 5 of 6 parts');
    expect(() => joinParts(altered(100))).toThrow('checksum');
    expect(() => joinParts(altered(7))).toThrow('unknown version 2');
  });

  it('are held in bounded memory', () => {
    const abandoned = [];
    const joiner = new PartJoiner(8_192, (each) => abandoned.push([each.topic, each.parts]));
    for (let i = 0; i < 10; i++) joiner.add(`camera/${i}`, parts[0]);
    expect(abandoned).toEqual([0, 1].map((i) => [`camera/${i}`, parts[0]]));
    expect(parts.map((part) => joiner.add('camera/9', part)).at(-1)).toEqual(whole);
  });
});

it('sees a packet over the cap wherever the stream is cut', () => {
  const sizes = fc.array(fc.integer({ min: 0, max: 20_000 }), { maxLength: 5 });
  const property = fc.property(sizes, fc.integer({ min: 1, max: 300 }), (lengths, step) => {
    const packets = lengths.map((length) => encodePublish({ topic: 't', payload: 'x'.repeat(length) }, 0, 4));
    const stream = Buffer.concat(packets);
    const fits = packetSizeGuard(17_003);
    let passed = true;
    for (let at = 0; passed && at < stream.length; at += step) passed = fits(stream.subarray(at, at + step));
    expect(passed).toBe(lengths.every((length) => length <= 17_000));
  });
  fc.assert(property, { seed: 1 });
});
