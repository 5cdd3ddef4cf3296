import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import {
  annotate,
  citySensors,
  cityLookup,
  csvParse,
  homeSensors,
  parsePayload,
  RIOTBENCH_ID_FIELDS,
  rowParse,
  senmlParse,
  toSenml,
  xmlParse,
} from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { describe, expect, test } from 'vitest';
import { lacks, shared } from '../../support/basics.js';

const NOW = 1_700_000_000_000;
const message = (payload, fields?) => ({ topic: 'sensors/a', payload: Buffer.from(payload), fields });

async function run(operator, ...values) {
  const h = await testOperator(operator, { now: NOW });
  await h.push(...values);
  await h.close();
  return h;
}

test.each([
  [senmlParse, '{"id":"00.10","m":{"at":5000},"é":" 2.0"}'],
  [rowParse, '{"id":"00.10","m":{"at":5000},"é":" 2.0"}'],
  [xmlParse, '<r id="00.10"><m at="5000"/><é> 2.0</é></r>'],
])('a parser takes a named time and an encoding, and keeps the id as written (%#)', async (parser, text) => {
  const options = { sensorField: 'id', timeField: 'm.at', timeUnit: 'ms', encoding: 'windows-1252' };
  const { output } = await run(parser(options), message(Buffer.from(text, 'latin1')));
  const values = parser === rowParse ? { values: { id: '00.10', é: 2 } } : { name: 'é', value: 2 };
  expect(output).toEqual([{ sensor: '00.10', time: 5000, ...values }]);
  await expect(run(parser({ encoding: 'klingon' }))).rejects.toThrow(/not an encoding/);
});

test('a lookup finds a key that has leading zeros', async () => {
  const rows = await run(rowParse(), message('{"room":"01.20"}'));
  const { output } = await run(annotate({ by: 'room', table: { '01.20': { floor: 1 } } }), ...rows.output);
  expect(output[0].values.floor).toBe(1);
});

test.each([
  [senmlParse, '[{"n":"t","v":1},{"n":"h","v":9},{"n":"t","v":2}]', [0, 0, 1]],
  [rowParse, '[{"t":1},{"t":2},{"t":3}]', [0, 1, 2]],
  [csvParse, 'id,t\na,1\nb,2\na,3', [0, 0, 1]],
])(
  'untimed readings of one series in one message are a microsecond apart (%#)',
  async (parser, text, micros) => {
    const { output } = await run(parser({ sensorField: 'id' }), message(text));
    expect(output.map(({ time }) => Math.round((time - NOW) * 1_000))).toEqual(micros);
  },
);

describe('senmlParse', () => {
  test('takes the sensor from the payload, then from a part of the topic, and else is the topic', async () => {
    const { output } = await run(
      senmlParse({ sensorField: ['id', 'device'] }),
      message('[{"id":7,"t":1},{"id":"0012","t":2}]'),
      message('{"t":3}', { device: 'probe' }),
      message('4'),
    );
    expect(output).toEqual([
      { sensor: '7', name: 't', value: 1, time: NOW },
      { sensor: '0012', name: 't', value: 2, time: NOW },
      { sensor: 'probe', name: 't', value: 3, time: NOW + 0.001, fields: { device: 'probe' } },
      { sensor: 'sensors/a', name: 'value', value: 4, time: NOW + 0.002 },
    ]);
  });

  test('rejects a bad payload whole, and goes on', async () => {
    const h = await run(senmlParse(), message('[{"n":"a","v":1},{"n":"b"}]'), message('nan'), message('2'));
    expect(h.output).toMatchObject([{ value: 2 }]);
    expect(h.rejected).toMatchObject([{ reason: expect.stringContaining('record 2') }]);
    expect(h.drops).toEqual({ 'no readings': 1 });
  });

  test('refuses an unknown time zone', async () => {
    await expect(run(senmlParse({ timezone: 'Mars/Olympus' }))).rejects.toThrow(/not a time zone/);
  });
});

describe.each([senmlParse, rowParse])('the sensor ids of %o', (parser) => {
  const parse = (payload) => run(parser({ sensorField: ['id', 'device.id'] }), message(payload));

  test.each([
    ['[{"id":"1.10","t":1},{"id":"1.1","t":2}]', ['1.10', '1.1']],
    ['[{"id":1.10,"ts":1.7e9,"t":1},{"id":1.1,"t":nan,"s":"2.0"},{"id":7,"t":3}]', ['1.10', '1.1', '7']],
    ['{"device":{"id":89014103211118510721},"t":1}', ['89014103211118510721']],
    ['{"e":[{"n":"id","v":"01.10"},{"n":"t","v":"1"}]}', ['01.10']],
    ['[{"n":"id","vs":"a"},{"n":"t","v":1},{"n":"id","vs":"b"},{"n":"t","v":2}]', ['a', 'b']],
    ['[{"n":"t","v":1},{"n":"id","v":1},{"n":"t","v":2},{"n":"id","v":2}]', ['1', '2']],
  ])('are as written in %s', async (payload, sensors) => {
    expect((await parse(payload)).output.map(({ sensor }) => sensor)).toEqual(sensors);
  });

  test.each([
    ['[{"n":"id","v":89014103211118510721},{"n":"t","v":1}]', /"id" is a number that may have lost digits/],
    ['[{"n":"t","v":1},{"n":"id","vs":"a"},{"n":"id","vs":"b"},{"n":"t","v":2}]', /several ids/],
  ])('are not guessed in %s', async (payload, reason) => {
    expect((await parse(payload)).rejected[0].reason).toMatch(reason);
  });
});

describe('rowParse', () => {
  test('keeps the id and the units', async () => {
    const pack = '{"e":[{"n":"source","sv":"k1"},{"n":"__proto__","u":"lx","v":"5"}],"bt":1600000000000}';
    const { output } = await run(rowParse({ sensorField: RIOTBENCH_ID_FIELDS }), message(pack));
    expect(JSON.stringify(output)).toBe(
      '[{"sensor":"k1","time":1600000000000,"values":{"source":"k1","__proto__":5},"units":{"__proto__":"lx"}}]',
    );
  });

  test('starts a new row where a name repeats', async () => {
    const { output } = await run(rowParse(), message('[{"n":"a","v":1,"t":-1},{"n":"a","v":2}]'));
    expect(output).toMatchObject([
      { time: NOW - 1000, values: { a: 1 } },
      { time: NOW, values: { a: 2 } },
    ]);
  });

  const rowsIn = async (payload, options?) =>
    (await run(rowParse(options), message(JSON.stringify(payload)))).output.map(({ time, values }) => [
      (time - NOW) / 1000,
      values,
    ]);

  test.each([
    ['payload', -60],
    ['arrival', expect.closeTo(1e-6, 6)],
  ])("groups a pack's records by their times, with the time of %s", async (time, earlier) => {
    const pack = [
      { n: 't', v: 1 },
      { n: 't', v: 2, t: -60 },
      { n: 'h', v: 3 },
      { n: 'h', v: 4, t: -60 },
    ];
    expect(await rowsIn(pack, { time })).toEqual([
      [0, { t: 1, h: 3 }],
      [earlier, { t: 2, h: 4 }],
    ]);
  });

  test("gives no record another's time, and each row the id", async () => {
    const pack = [
      { n: 'id', vs: 'a' },
      { n: 't', v: 1, t: -60 },
      { n: 'h', v: 2, t: -30 },
    ];
    expect(await rowsIn(pack, { sensorField: 'id' })).toEqual([
      [-60, { id: 'a', t: 1 }],
      [-30, { id: 'a', h: 2 }],
    ]);
  });

  test('puts the envelope of plain JSON with the first values that have a time', async () => {
    const payload = { rssi: -70, a: { ts: NOW - 2000, t: 1 }, b: { ts: NOW - 1000, t: 2 }, port: 3 };
    expect(await rowsIn(payload)).toEqual([
      [-2, { rssi: -70, 'a.t': 1, port: 3 }],
      [-1, { 'b.t': 2 }],
    ]);
  });

  test('keeps a sum', async () => {
    expect(await rowsIn([{ n: 'power', v: 5, s: 1234 }])).toEqual([[0, { power: 5, 'power.sum': 1234 }]]);
  });
});

describe('toSenml', () => {
  const row = {
    sensor: 'cold room',
    time: NOW + 5,
    values: { t: 4.5, gone: null, ok: true },
    units: { t: 'Cel' },
  };

  test('writes one pack without the missing values', async () => {
    expect((await run(toSenml(), row)).output).toEqual([
      '[{"bn":"cold_x20_room/","bt":1700000000.005,"n":"t","u":"Cel","v":4.5},{"n":"ok","vb":true}]',
    ]);
  });

  test.each([true, false])('is read back whatever the names, with baseName %s', async (baseName) => {
    const name = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('__proto__', ' ', '_x20_', ''));
    const values = fc.dictionary(name, fc.oneof(fc.integer(), fc.string(), fc.boolean()));
    const time = fc.integer({ min: NOW - 1e12, max: NOW + 1e12 });
    const rows = fc.sample(fc.record({ sensor: name, time, values }), { seed: 4, numRuns: 200 });
    const { output } = await run(toSenml({ baseName }), ...rows);
    rows.forEach(({ time, values }, index) => {
      const readings = parsePayload(output[index], { now: 0 });
      expect(readings).toMatchObject(Object.values(values).map((value) => ({ value, time })));
      expect(new Set(readings.map(({ name }) => name)).size).toBe(readings.length);
    });
  });
});

describe('xmlParse', () => {
  test('names texts and attributes by their path', async () => {
    const xml = `<?xml version="1.0"?><probe id="p1" time="2023-11-14T22:13:19Z">
      <t unit="C"> 4.5 </t><door>a &amp; &#x62;</door><off/><door><![CDATA[<&lt;]]></door><constructor>007</constructor></probe>`;
    const { output } = await run(xmlParse({ sensorField: 'id' }), message(xml));
    const expected = {
      't.unit': 'C',
      't.value': 4.5,
      'door.0': 'a & b',
      'door.1': '<&lt;',
      constructor: '007',
    };
    expect(output).toEqual(
      Object.entries(expected).map(([name, value]) => ({ sensor: 'p1', name, value, time: NOW - 1000 })),
    );
  });

  test('keeps an id as text', async () => {
    const { output } = await run(xmlParse({ sensorField: 'id' }), message('<p id="1.10"><t>1.10</t></p>'));
    expect(output).toMatchObject([{ sensor: '1.10', value: 1.1 }]);
  });

  test('does not expand entities', async () => {
    const { output } = await run(xmlParse(), message('<!DOCTYPE r [<!ENTITY a "long">]><r>&a;</r>'));
    expect(output).toMatchObject([{ name: 'value', value: '&a;' }]);
  });

  test.each([
    ['<a><b></a>', /malformed XML in line 1/],
    ['<a/><b/>', /one root/],
    ['21.5', /not XML/],
    ['<!DOCTYPE r [<!ENTITY a SYSTEM "other.xml">]><r>&a;</r>', /entities/],
    ['<a>'.repeat(200) + '</a>'.repeat(200), /nested/],
  ])('rejects bad document %#', async (xml, reason) => {
    expect((await run(xmlParse(), message(xml))).rejected[0].reason).toMatch(reason);
  });

  test.skipIf(lacks('shared'))("gives RIoTBench's checksum of its sample", async () => {
    const { output } = await run(xmlParse(), message(readFileSync(shared('riotbench/data/tempSAX.xml'))));
    const students = output.filter(({ name }) => name.endsWith('.rollno')).length;
    expect(students).toBe(37);
    expect(43 * students + output.map(({ value }) => value).join('').length).toBe(2512);
  });
});

describe('simulated sensors', () => {
  function sample(simulator, seed, count = 4000) {
    const next = simulator.start(seed);
    return Array.from({ length: count }, (_, index) => next(NOW + index * 20_000)).filter(Boolean);
  }

  test.each([citySensors, homeSensors])('repeat for a seed, and have gaps (%#)', (create) => {
    expect(sample(create(), 1, 50)).toEqual(sample(create(), 1, 50));
    expect(sample(create(), 1, 50)).not.toEqual(sample(create(), 2, 50));
    expect(sample(create(), 1).length).toSatisfy((count) => count > 3800 && count < 4000);
  });

  test('city rows have known ids, a few outliers, and air quality that follows dust', async () => {
    const { output } = await run(rowParse({ sensorField: 'source' }), ...sample(citySensors(), 1));
    expect(new Set(output.map(({ sensor }) => sensor))).toEqual(new Set(Object.keys(cityLookup())));
    const sane = output
      .map(({ values }) => values)
      .filter(({ dust, airquality_raw }) => dust > 0 && airquality_raw < 363);
    expect(output.length - sane.length).toSatisfy((outliers) => outliers > 0 && outliers < 40);
    const mean = (rows) => rows.reduce((sum, row) => sum + row.airquality_raw, 0) / rows.length;
    expect(
      mean(sane.filter(({ dust }) => dust > 2000)) - mean(sane.filter(({ dust }) => dust < 1500)),
    ).toBeGreaterThan(30);
  });

  test('a home message is one reading', async () => {
    const messages = sample(homeSensors({ sensors: 10 }), 1, 100);
    const { output } = await run(senmlParse(), ...messages);
    expect(output).toMatchObject(messages.map(({ topic }) => ({ sensor: topic, name: 'temperature' })));
    expect(new Set(output.map(({ sensor }) => sensor)).size).toBe(10);
  });
});
