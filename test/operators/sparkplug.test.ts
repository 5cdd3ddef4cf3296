import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { edgeNodeOf, sparkplugParse } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import proto from 'sparkplug-payload/lib/sparkplugPayloadProto.js';
import { expect, test } from 'vitest';
import { identifier } from '../../operators/sparkplug/aliases.js';
import { EdgeNode, newNode } from '../../operators/sparkplug/edge-node.js';
import { readTopic } from '../../operators/sparkplug/topic.js';
import { lacks, until } from '../support/basics.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { decodePayload, edgeNode, encodePayload } from '../support/sparkplug.js';

const START = Date.UTC(2026, 0, 1);
const { Payload } = proto.org.eclipse.tahu.protobuf;
/** Tahu's own encoder always adds the data type, and chooses the field of the value. */
const raw = (topic, payload) => ({
  topic: `spBv1.0/plant/${topic}`,
  payload: Payload.encode(payload).finish(),
});
const named = (name, alias, value = 0) => ({ name, alias, type: 'Int32', value });
const aliased = (alias, value) => ({ alias, type: 'Int32', value });

async function setUp(options) {
  const h = await testOperator(sparkplugParse(options), { keyBy: edgeNodeOf, now: START });
  let [time, seen] = [START, 0];
  return {
    h,
    node: edgeNode('line', () => ++time),
    /** Pushes messages, and describes the readings that they give. */
    async send(...messages) {
      await h.push(...messages);
      const fresh = h.output.slice(seen, (seen = h.output.length));
      return fresh.map(({ sensor, name, value }) => `${sensor.replace('plant/', '')} ${name}=${value}`);
    },
    reasons: () => h.rejected.map(({ reason }) => reason),
  };
}

test.each([
  ['Int8', -128],
  ['Int16', -1],
  ['Int32', -(2 ** 31)],
  ['Int64', -(2 ** 53) + 1],
  ['Int64', '-9223372036854775808'],
  ['UInt8', 255],
  ['UInt16', 65_535],
  ['UInt32', 2 ** 32 - 1],
  ['UInt64', '18446744073709551615'],
  ['UInt64', '9007199254740992'],
  ['Float', 21.7],
  ['Double', 0.1 + 0.2],
  ['Boolean', false],
  ['String', 'größe'],
  ['Text', ''],
  ['UUID', '5c8d0f01'],
  ['DateTime', START],
  ['Int32', null],
])('%s %j, by alias after a restart', async (type, value) => {
  const { h, node } = await setUp();
  await h.push(node.birth([{ name: 'm', alias: 0, type, value }]));
  await h.restart(1_000);
  await h.push(node.data([{ alias: 0, type, value }]));
  expect(h.output.map((reading) => reading.value)).toEqual([true, value, value]);
});

test('integers as other implementations encode them, in data without a type', async () => {
  const { send } = await setUp();
  const types = [1, 1, 2, 3, 7, 4];
  const birth = types.map((datatype, alias) => ({ name: `m${alias}`, alias, datatype, isNull: true }));
  await send(raw('NBIRTH/line', { metrics: birth }));
  const values = [
    { intValue: 0xfe },
    { intValue: 0xfffffffe },
    { intValue: 0xfffe },
    { longValue: -2 },
    { intValue: 0xfffffffe },
    { longValue: -2 },
  ];
  const out = await send(
    raw('NDATA/line', { seq: 1, metrics: values.map((value, alias) => ({ alias, ...value })) }),
  );
  expect(out.map((text) => +text.split('=')[1])).toEqual([-2, -2, -2, -2, 2 ** 32 - 2, -2]);
});

test('a reading has its own time, unit, quality and history', async () => {
  const { h, node } = await setUp();
  const properties = { engUnit: { type: 'String', value: 'bar' } };
  await h.push(node.birth([]), node.deviceBirth('pump', [{ ...named('p', 1), properties }]));
  const stored = {
    timestamp: START - 5,
    isHistorical: true,
    properties: { Quality: { type: 'Int32', value: 500 } },
  };
  await h.push(node.data([{ ...aliased(1, 7), ...stored }, aliased(1, 8)], 'pump'));
  const common = {
    sensor: 'plant/line/pump',
    name: 'p',
    unit: 'bar',
    fields: { group: 'plant', edgeNode: 'line', device: 'pump' },
  };
  expect(h.output.slice(-2)).toEqual([
    { ...common, value: 7, time: START - 5, historical: true, quality: 500 },
    { ...common, value: 8, time: START + 3 },
  ]);
});

test('templates, data sets, arrays, bytes and compressed payloads', async () => {
  const { send, node } = await setUp();
  const motor = (rpm, more) => ({
    type: 'Template',
    value: { metrics: [{ name: 'rpm', type: 'Int16', value: rpm }], ...more },
  });
  const set = { numOfColumns: 1, columns: ['id'], types: ['Int32'], rows: [[-4]] };
  const birth = node.birth([
    { name: 'Motor', ...motor(0, { isDefinition: true }) },
    { name: 'fan', alias: 1, ...motor(1) },
    { name: 'jobs', type: 'DataSet', value: set },
    { name: 'blob', type: 'Bytes', value: Buffer.from('abc') },
  ]);
  expect(await send(birth)).toEqual([
    'line $online=true',
    'line fan/rpm=1',
    'line jobs/0/id=-4',
    'line blob=YWJj',
  ]);

  const { topic, payload } = node.data([{ alias: 1, ...motor(-9) }]);
  const compressed = encodePayload({ uuid: 'SPBV1.0_COMPRESSED', body: gzipSync(payload) });
  expect(await send({ topic, payload: compressed })).toEqual(['line fan/rpm=-9']);

  const arrays = Object.entries({ 23: 'feff0100', 30: '9a99ad41', 32: '0200000040', 33: '61000000' });
  const metrics = arrays.map(([datatype, hex]) => ({
    name: 'a',
    datatype,
    bytesValue: Buffer.from(hex, 'hex'),
  }));
  const values = (await send(raw('NDATA/line', { seq: 2, metrics }))).map((text) => text.slice(7));
  expect(values).toEqual(['0=-2', '1=1', '0=21.7', '0=false', '1=true', '0=a', '1=', '2=']);
});

test("a death counts only for its own session, and takes the node's devices offline", async () => {
  const { h, send, node, reasons } = await setUp();
  await send(node.birth([], 5), node.deviceBirth('a', [named('x', 1)]), node.deviceBirth('b', []));
  expect(await send(node.death(4), node.deviceDeath('b'))).toEqual(['line/b $online=false']);
  expect(await send(node.death(5), node.death(5))).toEqual(['line $online=false', 'line/a $online=false']);
  expect(await send(node.data([aliased(1, 1)], 'a'))).toEqual([]);
  expect(reasons()).toEqual([expect.stringContaining('unknown alias 1')]);
  expect(h.drops).toEqual({ 'death of another session': 1 });
});

test('a rebirth replaces the aliases of the node and its devices, and takes nothing offline', async () => {
  const { send, node, reasons } = await setUp();
  await send(node.birth([named('x', 1)]), node.deviceBirth('a', [named('y', 2)]));
  expect(
    await send(node.birth([named('z', 1)]), node.data([aliased(1, 3)]), node.data([aliased(2, 4)], 'a')),
  ).toEqual(['line z=0', 'line z=3']);
  expect(reasons()).toHaveLength(1);
  expect(await send(node.birth([], 1))).toEqual([
    'line $online=false',
    'line/a $online=false',
    'line $online=true',
  ]);
});

test('gaps, wrap-around, redeliveries and overtaking', async () => {
  const { h, send, node } = await setUp({ stableAliases: true });
  const birth = node.birth([named('x', 1)]);
  const data = Array.from({ length: 515 }, (_, i) => node.data([aliased(1, i + 1)]));
  expect(await send(birth, birth, ...data.slice(0, 509))).toHaveLength(511);
  expect(await send(data[508], data[400], data[513])).toEqual(['line $missed=4', 'line x=514']);
  expect(await send(data[512], data[512], data[514])).toEqual(['line x=513', 'line x=515']);
  expect(h.drops).toEqual({ redelivered: 4 });
});

test.each([
  ['the sequence starts again', (node) => (node.birth([named('y', 1)]), [])],
  ['a birth cannot be read', (node) => [{ ...node.birth([]), payload: Buffer.from([0x12, 0x7f]) }]],
  ['an alias is unknown', (node) => [node.data([aliased(2, 0)])]],
  ['one message is lost', (node) => (node.skip(1), [])],
  ['a birth gives an alias twice', (node) => [node.birth([named('a', 1), named('b', 1)])]],
])('an alias is not read by an old birth once %s', async (_, upset) => {
  const { send, node, reasons } = await setUp();
  await send(node.birth([named('x', 1)]), ...Array.from({ length: 20 }, () => node.data([aliased(1, 1)])));
  const out = await send(...upset(node), node.data([aliased(1, 99)]), node.data([aliased(1, 99)]));
  expect(out.filter((text) => text.endsWith('=99'))).toEqual([]);
  expect(reasons().at(-1)).toContain('unknown alias 1');
});

/** A node that has sent a message a second, the last with the number `last`. */
async function steady(last, options) {
  const { h, node, ...rest } = await setUp(options);
  await h.push(node.birth([named('x', 1)]));
  for (let i = 0; i < last; i++) await h.advance(1_000).then(() => rest.send(node.data([aliased(1, 1)])));
  return { h, node, ...rest };
}

test('a gap does not stop metrics that have a name', async () => {
  const { send, node } = await steady(20);
  node.skip(1);
  expect(await send(node.data([named('x', 1, 2)]))).toEqual(['line $missed=1', 'line x=2']);
});

test('a lost birth counts as missed when the numbers start again', async () => {
  const { send, node } = await steady(20);
  node.birth([]);
  node.skip(2);
  expect(await send(node.data([named('x', 1, 2)]))).toEqual(['line $missed=3', 'line x=2']);
});

test.each([
  [254, 1, 'at the wrap-around'],
  [20, 4, 'in an outage'],
  [20, 30, 'before the numbers pass the old ones'],
  [20, 22, 'in a burst that looks like one lost message'],
])('after number %i, %i messages are lost that begin with a birth, %s', async (last, lost) => {
  const { h, send, node, reasons } = await steady(last);
  node.birth([named('y', 1)]);
  node.skip(lost - 1);
  await h.restart({ 4: 240_000, 22: 1_000 }[lost] ?? 1_000 * (lost + 1));
  expect(await send(node.data([aliased(1, 2)]))).toEqual([expect.stringContaining('$missed')]);
  expect(reasons()).toEqual([expect.stringContaining('may include a new birth')]);
  expect(await send(node.birth([named('y', 1)]), node.data([aliased(1, 3)]))).toEqual([
    'line y=0',
    'line y=3',
  ]);
});

test('aliases outlast any outage if they are stable', async () => {
  const { h, send, node } = await steady(20, { stableAliases: true });
  await h.restart(240_000);
  node.skip(240);
  expect(await send(node.data([aliased(1, 2)]))).toEqual(['line $missed=240', 'line x=2']);
});

test('aliases hold again once every skipped message has come', async () => {
  const { send, node, reasons } = await steady(254);
  const [a, b, c, d] = [1, 2, 3, 4].map((value) => node.data([aliased(1, value)]));
  expect(await send(c, a, b, d)).toEqual(['line $missed=2', 'line x=2', 'line x=4']);
  expect(reasons()).toHaveLength(2);
});

test('a newer message with a skipped number does not fill the gap', async () => {
  const { send, node } = await steady(5);
  node.skip(1);
  await send(node.data([aliased(1, 1)]));
  node.birth([named('y', 1)]);
  node.skip(5);
  expect(await send(node.data([aliased(1, 2)]))).toEqual([expect.stringContaining('$missed')]);
});

test("a gap of one message may be a device's new birth", async () => {
  const { send, node, reasons } = await setUp();
  await send(node.birth([]), node.deviceBirth('a', [named('x', 1)]));
  node.deviceBirth('a', [named('y', 1)]);
  expect(await send(node.data([aliased(1, 2)], 'a'))).toEqual(['line $missed=1']);
  expect(reasons()).toEqual([expect.stringContaining('may include a new birth')]);
});

test("a device's birth counts when it comes late after its earlier one", async () => {
  const { send, node } = await setUp();
  await send(node.birth([]), ...['w', 'x'].map((name) => node.deviceBirth('a', [named(name, 1)])));
  const late = [node.deviceBirth('a', [named('y', 1)]), node.data([])];
  await send(node.deviceBirth('b', []), ...late);
  expect(await send(node.data([aliased(1, 2)], 'a'))).toEqual(['line/a y=2']);
});

test("a device's birth does not count once its node's birth has overtaken it", async () => {
  const { send, node } = await setUp();
  await send(node.birth([]));
  const overtaken = node.deviceBirth('a', [named('x', 1)]);
  await send(node.birth([]), overtaken);
  node.deviceBirth('a', [named('y', 1)]);
  expect(await send(node.data([aliased(1, 2)], 'a'))).toEqual(['line $missed=1']);
});

test('data is not read by a birth that overtook it within one ms', async () => {
  const { send } = await setUp();
  const node = edgeNode('line', () => START);
  await send(node.birth([]), node.deviceBirth('a', [named('x', 1)]));
  const overtaken = node.data([aliased(1, 2)], 'a');
  await send(node.deviceBirth('a', [named('y', 1)]));
  expect(await send(overtaken, node.data([aliased(1, 3)], 'a'))).toEqual(['line/a y=3']);
});

test('after any loss or overtaking that the numbers show, a value has its right name or is a dead letter', async () => {
  const step = fc.record({
    kind: fc.constantFrom('node birth', 'birth', 'data', 'data', 'data'),
    device: fc.constantFrom('a', 'b'),
    fate: fc.constantFrom('sent', 'sent', 'sent', 'lost', 'late'),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 30, size: 'max' }), async (steps) => {
    const { h, node } = await setUp();
    // Each birth gives alias 1 a new name, and each value is the number of the birth that names it.
    const births = { a: 0, b: 0 };
    const sent = [node.birth([]), ...['a', 'b'].map((device) => node.deviceBirth(device, [named('0', 1)]))];
    const late = [];
    let session = 0;
    const sessions = new Map(sent.map((message) => [message, session]));
    for (const [index, { kind, device, fate }] of steps.entries()) {
      if (kind === 'birth') births[device] = index + 1;
      if (kind === 'node birth') [session, births.a, births.b] = [index + 1, -1, -1];
      const id = births[device];
      let message;
      if (kind === 'node birth') message = node.birth([]);
      else if (kind === 'birth') message = node.deviceBirth(device, [named(`${id}`, 1, id)]);
      else message = node.data([aliased(1, id)], device);
      sessions.set(message, session);
      // MQTT keeps the order within a topic.
      const queue = fate === 'late' || late.some(({ topic }) => topic === message.topic) ? late : sent;
      if (fate !== 'lost') queue.push(message);
      if (fate !== 'lost' && queue === sent) sent.push(...late.splice(0));
    }
    // Nothing shows a lost node birth if the new numbers happen to go on from the old ones.
    const numbers = sent.map((message) => [
      sessions.get(message),
      Number(decodePayload(message.payload).seq),
    ]);
    const [highest, born] = [[], new Set()];
    for (const [own, seq] of numbers) highest[own] = Math.max(seq, highest[own] ?? 0);
    const heard = [];
    for (const [own, seq] of numbers) {
      if (seq === 0) born.add(own);
      fc.pre(born.has(own) || ![...highest.slice(0, own), ...heard.slice(0, own)].includes(seq - 1));
      // Nor if its session's messages come only after the next birth, where their numbers may fit too.
      fc.pre(born.has(own) || Math.max(...born) < own);
      heard[own] = Math.max(seq, heard[own] ?? 0);
    }
    await h.push(...sent);
    const readings = h.output.filter(({ name }) => !name.startsWith('$'));
    expect(readings.filter(({ name, value }) => name !== `${value}`)).toEqual([]);
    const nodeBirths = sent.filter(({ topic }) => topic.includes('NBIRTH'));
    expect(readings.length + h.rejected.length).toBe(sent.length - nodeBirths.length);
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test.each([0, 1])('data that a birth has overtaken is not read by that birth (%#)', async (earlier) => {
  const { send, node, reasons } = await setUp();
  await send(node.birth([named('x', 1)]), ...Array.from({ length: earlier }, () => node.data([])));
  const overtaken = node.data([aliased(1, 2)]);
  expect(await send(node.birth([named('y', 1)]), overtaken, node.data([aliased(1, 3)]))).toEqual([
    'line y=0',
    'line y=3',
  ]);
  expect(reasons()).toEqual([expect.stringContaining('before the last birth')]);
});

test("a device's birth counts when another device's has overtaken it", async () => {
  const { send, node } = await setUp();
  const births = [node.birth([]), node.deviceBirth('a', [named('x', 1)]), node.deviceBirth('b', [])];
  await send(births[0], births[2], births[1]);
  expect(await send(node.data([aliased(1, 5)], 'a'))).toEqual(['line/a x=5']);
});

test.each([
  ['a first birth', 'data birth:y', undefined, 'y'],
  ['births that agree around a death', 'birth:x death data birth:x', undefined, 'x'],
  ['births that agree around a gap', 'birth:x gap data birth:x', undefined, 'x'],
  ['births that disagree', 'birth:x gap data birth:y', undefined, undefined],
  ['a gap that is still open', 'birth:x gap data', undefined, 'x'],
  ['a gap that was filled later', 'birth:x gap data late', 'x', 'x'],
])('a replayed letter, under %s', (_, story, byDefault, ifStable) => {
  const [state, tables] = [newNode(0), new Map()];
  const events = story.split(' ');
  for (const [step, event] of events.entries()) {
    const [kind, name] = event.split(':');
    if (kind === 'gap') continue;
    const topic = readTopic(`spBv1.0/plant/N${kind === 'late' ? 'DATA' : kind.toUpperCase()}/line`);
    const session = new EdgeNode(state, tables, topic, 1_000 * step, { onOnline() {}, onGap() {} });
    const place = kind === 'late' ? events.indexOf('gap') : step;
    const metrics = name ? [{ name, alias: 1n }] : [];
    session.apply({ seq: name ? 0 : place, timestamp: place, metrics }, 100 + step);
  }
  for (const [isStable, name] of [
    [false, byDefault],
    [true, ifStable],
  ]) {
    const identify = identifier(tables.get('plant/line'), 1_000 * events.indexOf('data'), isStable);
    const read = () => identify({ alias: 1n }, '').name;
    if (name) expect(read()).toBe(name);
    else expect(read).toThrow('unknown alias');
  }
});

test('host states and commands are dropped, and bad messages name their cause', async () => {
  const { h, send, node, reasons } = await setUp();
  const text = (topic, payload) => ({ topic, payload: Buffer.from(payload) });
  await send(
    text('spBv1.0/STATE/scada', '{"online":true}'),
    text('STATE/scada', 'ONLINE'),
    raw('DCMD/line/a', {}),
  );
  expect(h.drops).toEqual({ 'host state': 2, command: 1 });
  await send(
    text('spBv1.0/plant/DDATA/line', 'x'),
    text('spBv1.0/plant/NDATA/line', '{"a":1}'),
    raw('NDATA/line', { metrics: [{ name: 'm', intValue: 255 }] }),
    raw('NDATA/line', { metrics: [{ name: 'm', datatype: 3, stringValue: 'x' }] }),
    node.data([{ type: 'Int32', value: 1 }]),
  );
  const causes = [
    'is not spBv1.0/',
    'not Sparkplug B protobuf',
    'data type of "m"',
    'does not fit',
    'neither a name nor an alias',
  ];
  expect(reasons()).toEqual(causes.map((cause) => expect.stringContaining(cause)));
});

test('a cut payload never gives a wrong value', async () => {
  const { payload, topic } = edgeNode().data([
    { name: 'a', type: 'Double', value: 1.5 },
    named('b', 1, -300),
  ]);
  const { h } = await setUp();
  const cuts = fc.sample(fc.nat(payload.length), { seed: 1, numRuns: 100 });
  await h.push(...cuts.map((end, i) => ({ topic: topic + i, payload: payload.subarray(0, end) })));
  expect(new Set(h.output.map(({ value }) => value))).toEqual(new Set([1.5, -300]));
  expect(h.rejected.filter(({ reason }) => !reason.includes('not Sparkplug B protobuf'))).toEqual([]);
});

test.skipIf(lacks('mosquitto'))(
  'a rebirth is asked for once in a while, and only for live messages',
  async () => {
    const broker = await startMosquitto();
    const plant = await outsideClient(broker.url, 'spBv1.0/+/NCMD/+');
    const qos = [];
    plant.client.on('message', (_topic, _payload, packet) => qos.push(packet.qos));
    async function start(options, context) {
      // The cluster's time is far behind this machine's.
      const now = Date.now() - 3_600_000;
      const h = await testOperator(sparkplugParse(options), {
        now,
        context: { broker: { urls: [broker.url] }, ...context },
      });
      await h.restart(1);
      return {
        h,
        unknown: (name, ageMs = 0) => h.push(edgeNode(name, () => h.now - ageMs).data([aliased(1, ageMs)])),
      };
    }
    await (await start({})).unknown('not-asked-for');
    await (await start({ rebirth: true }, { replaying: true })).unknown('replay');

    const { h, unknown } = await start({ rebirth: true });
    await unknown('backlog', 600_000);
    await unknown('slow-clock', 600_000);
    await unknown('live');
    await plant.received(1);
    await h.advance(29_000);
    await unknown('live');
    await h.advance(1_000);
    await unknown('backlog', 300_000);
    await unknown('slow-clock', 600_000);
    await unknown('live');
    await unknown('last');

    const asked = () => plant.messages.map(({ topic }) => topic.split('/')[3]);
    await until(() => asked().includes('last'));
    expect(asked()).toEqual(['live', 'slow-clock', 'live', 'last']);
    expect(qos).toEqual([0, 0, 0, 0]);
    expect(decodePayload(plant.messages[0].payload).metrics).toMatchObject([
      { name: 'Node Control/Rebirth', type: 'Boolean', value: true },
    ]);
  },
);
