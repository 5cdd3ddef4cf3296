import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Encoder } from 'cbor-x';
import fc from 'fast-check';
import { Rejection } from 'freshet';
import { describe, expect, test } from 'vitest';
import { parsePayload } from '../../../src/formats/payload/index.js';
import { dateOrderOf } from '../../../src/formats/time.js';
import { FreshetError } from '../../../src/platform/errors.js';
import { parseFile } from '../../../src/tools/parse.js';
import { lacks, shared, tempDir } from '../../support/basics.js';
import { jsonLines } from '../../support/cli.js';

const NOW = 1_700_000_000_000;
const SENT = Date.UTC(2023, 10, 14, 22, 10);
const parse = (payload, options?) => parsePayload(Buffer.from(payload), { now: NOW, ...options });
const pairs = (payload) => parse(payload).map(({ name, value }) => [name, value]);
const timeOf = (time, options?) => parse(JSON.stringify({ time, a: 1 }), options).at(-1).time;
const hex = (digits) => Buffer.from(digits.replaceAll(' ', ''), 'hex');

describe.skipIf(lacks('shared'))('reference data', () => {
  test.each(['senml', 'devices', 'reported'])(
    '`freshet parse` reads every case in %s.jsonl',
    async (name) => {
      const file = join(tempDir(), 'payload');
      for (const { id, payload, readings, includes } of jsonLines(
        readFileSync(shared('inputs', `${name}.jsonl`), 'utf8'),
      )) {
        writeFileSync(file, payload);
        const found = [];
        const run = parseFile(file, {
          whole: true,
          now: NOW,
          onReadings: (some) => void found.push(...some),
        });
        if (readings || includes) await run;
        else await expect(run, id).rejects.toThrow(FreshetError);
        if (includes) expect(found, id).toEqual(expect.arrayContaining(includes));
        else expect(found, id).toStrictEqual(readings ?? []);
      }
    },
  );

  test.each([
    ['SYS', 8000],
    ['TAXI', 16_000],
    ['FIT', 1125],
  ])('the %s sample', (name, count) => {
    const rows = readFileSync(shared('riotbench/data', `${name}_sample_data_senml.csv`), 'utf8').split('\n');
    expect(rows.flatMap((row) => parse(row))).toHaveLength(count);
  });
});

describe('plain JSON', () => {
  test('keeps the order of keys that are integers, and keys that repeat', () => {
    expect(pairs('{"b":1,"10":2,"2":{"z":3,"0":"a\\":b"},"b":4}')).toEqual([
      ['b', 1],
      ['10', 2],
      ['2.z', 3],
      ['2.0', 'a":b'],
      ['b', 4],
    ]);
    expect(parse('{"7":1,"ts":1699999999,"1":nan}')).toEqual([{ name: '7', value: 1, time: NOW - 1000 }]);
  });

  test('gives any keys as they were written', () => {
    const key = fc.oneof(fc.string(), fc.nat(20).map(String), fc.constantFrom('__proto__', 'constructor'));
    fc.assert(
      fc.property(fc.array(fc.tuple(key, fc.integer())), (entries) => {
        expect(pairs(`{${entries.map(([name, value]) => `${JSON.stringify(name)} : ${value}`)}}`)).toEqual(
          entries,
        );
      }),
      { seed: 1 },
    );
  });

  test.each([
    [1_699_999_999.5, NOW - 500],
    ['1699999999000000000', NOW - 1000],
    ['2023-11-14T22:13:18.9995Z', NOW - 1000],
    ['2023-11-14 16:43:19-0530', NOW - 1000],
    ['2024-02-29T00:00:00', Date.UTC(2024, 1, 29)],
    ['2023-02-29T00:00:00', NOW],
    ['0099-01-01T00:00:00', NOW],
    ['2023-11-14T24:00:00', NOW],
    [1e300, NOW],
    ['2023.11.14 22:10:00', SENT],
    ['2023/1/5 9:00:00', Date.UTC(2023, 0, 5, 9)],
    ['20231114T221000Z', SENT],
    ['20231114T231000.25+0100', SENT + 250],
    ['20231114221000', SENT],
    [20231114221000, SENT],
    [20231314221000, NOW],
    ['1999-12-31T23:59:59Z', NOW],
    [400_000_000, NOW],
    [3_000_000_000, NOW],
  ])('reads the time %s', (time, expected) => expect(timeOf(time)).toBe(expected));

  test('can use the time of arrival', () => expect(timeOf(1_600_000_000, { time: 'arrival' })).toBe(NOW));
});

describe('what devices really send', () => {
  test.each([
    [' 0.5', 0.5],
    ['7 ', 7],
    ['00.25', 0.25],
    ['-.07', -0.07],
    ['007', '007'],
    ['+5', '+5'],
    ['1e3x', '1e3x'],
    ['.', '.'],
    ['1.2.3', '1.2.3'],
  ])('the text %j is %j', (text, value) => {
    expect(pairs(JSON.stringify({ a: text }))).toEqual([['a', value]]);
    expect(pairs(text)).toEqual([['value', value]]);
  });

  test.each(['timeStamp', 'TIME', 'date_time', 'Date-Time', 'receivedAt', 'lastseen'])(
    '%s is a time key',
    (key) => expect(parse(`{"a":1,"${key}":${SENT}}`)).toEqual([{ name: 'a', value: 1, time: SENT }]),
  );

  test('a batch may have keys that SenML has too', () => {
    expect(pairs('[{"n":3,"rpm":9},{"v":3.3,"rpm":8}]').flat()).toEqual([
      'n',
      3,
      'rpm',
      9,
      'v',
      3.3,
      'rpm',
      8,
    ]);
    expect(() => parse('[{"v":3.3,"t":1}]')).toThrow(/no name/);
  });

  test.each(['[{"n":"/1/0","vlo":"3:0"}]', '{"e":[{"n":"/1/0","ov":"3:0"}]}'])(
    'an LwM2M object link is text (%#)',
    (pack) => expect(pairs(pack)).toEqual([['/1/0', '3:0']]),
  );

  test('text may be in a named encoding', () => {
    const payload = Buffer.from('{"u":"°C"}', 'latin1');
    expect(parse(payload, { encoding: 'windows-1252' })[0].value).toBe('°C');
    expect(() => parse(payload)).toThrow(/encoding option/);
  });
});

describe('timeField', () => {
  const times = (payload, timeField) => parse(payload, { timeField }).map(({ name, time }) => [name, time]);

  test.each([
    ['14 Nov 2023 22:10:00', {}, SENT],
    ['Nov 14, 2023 10:10 PM', {}, SENT],
    ['Nov 14, 2023 12:00 AM', {}, Date.UTC(2023, 10, 14)],
    ['Tue, 14 Nov 2023 22:10:00 GMT', { timezone: 'Asia/Tokyo' }, SENT],
    ['14 Nov 2023 21:40 -00:30', {}, SENT],
    ['15 Nov 2023 03:10 GMT+05', {}, SENT],
    ['14/11/2023 22:10:00', {}, SENT],
    ['11/14/2023 22:10:00', {}, SENT],
    ['01.02.2024', {}, Date.UTC(2024, 1, 1)],
    ['01/02/2024', { dateOrder: 'mdy' }, Date.UTC(2024, 0, 2)],
    ['1985-01-01T00:00:00Z', {}, Date.UTC(1985, 0)],
    [3_000_000_000, {}, 3e12],
    [1_500_000_000, { timeUnit: 'ms' }, 1.5e9],
    [20231114221000, { timeUnit: 'us' }, 20231114221],
    ['141123.2310', { timeFormat: 'ddMMyy.HHmm', timezone: 'Europe/Berlin' }, SENT],
    ['2023-11-14 17h10 -05:00', { timeFormat: "yyyy-MM-dd HH'h'mm ZZ", timezone: 'Europe/Berlin' }, SENT],
  ])('believes %s with %j', (sent, options, time) => {
    const payload = JSON.stringify({ a: 1, meta: { sent } });
    expect(parse(payload, { timeField: 'meta.sent', ...options })).toEqual([{ name: 'a', value: 1, time }]);
  });

  test('times each sample, and leaves time keys as readings', () => {
    expect(times('{"ts":1699999999,"s":[{"at":1,"a":0},{"a":0,"at":2}]}', 'at')).toEqual([
      ['ts', 1000],
      ['s.0.a', 1000],
      ['s.1.a', 2000],
    ]);
    expect(times('{"in":{"at":"soon"},"at":1}', 'at')).toEqual([['in.at', 1000]]);
    expect(times('[{"n":"a","v":1},{"n":"at","v":5}]', 'at')).toEqual([['a', 5000]]);
  });

  test('says with false that there is none', () =>
    expect(times('{"timestamp":1500000000}', false)).toEqual([['timestamp', NOW]]));

  test.each([
    ['{"a":1}', /"at" is missing/],
    ['21.5', /"at" is missing/],
    ['[{"at":1,"a":1},{"at":null,"a":2}]', /"at" is missing/],
    ['{"s":[{"at":1,"a":1},{"b":{"a":2}}]}', /"s.1.b.a" has no time/],
    ['{"at":1,"at":2}', /several times/],
    ['{"at":"soon"}', /"soon" is not a usable time/],
    ['{"at":"01/02/2024"}', /ambiguous.*dateOrder/],
  ])('rejects %s', (payload, reason) => expect(() => times(payload, 'at')).toThrow(reason));
});

test.each([
  ['14/11/2023', 'dmy'],
  ['11/14/2023 1:05 PM', 'mdy'],
  ['01/02/2024', 'ambiguous'],
  ['14/11/23', 'ambiguous'],
  ['01/01/2024', undefined],
  ['2024-01-02', undefined],
])('the order that %s proves is %s', (text, order) => expect(dateOrderOf(text)).toBe(order));

describe('time zones', () => {
  test.each([
    ['Europe/Berlin', '2023-07-01T12:00:00', '2023-07-01T10:00:00Z'],
    ['Europe/Berlin', '2023-07-01T12:00:00Z', '2023-07-01T12:00:00Z'],
    ['Europe/Berlin', '2023-03-26T02:30:00', '2023-03-26T01:30:00Z'],
    ['Europe/Berlin', '2023-03-26T03:00:00', '2023-03-26T01:00:00Z'],
    ['Europe/Berlin', '2023-10-29T02:30:00', '2023-10-29T00:30:00Z'],
    ['Europe/Berlin', '2023-10-29T03:00:00', '2023-10-29T02:00:00Z'],
    ['Europe/London', '2023-01-01T12:00:00', '2023-01-01T12:00:00Z'],
    ['America/St_Johns', '2023-01-01T00:00:00', '2023-01-01T03:30:00Z'],
  ])('%s, %s', (timezone, local, utc) => expect(timeOf(local, { timezone })).toBe(Date.parse(utc)));

  test.each([
    ['Europe/Berlin', '2023-10-28'],
    ['America/New_York', '2023-03-11'],
    ['Australia/Lord_Howe', '2023-04-01'],
  ])('follows a live clock in %s through its change after %s', (timezone, day) => {
    const clock = new Intl.DateTimeFormat('sv-SE', {
      timeZone: timezone,
      dateStyle: 'short',
      timeStyle: 'medium',
    });
    for (let step = 0; step < 300; step++) {
      const sent = Date.parse(day) + step * 600_000;
      expect(timeOf(clock.format(sent), { timezone, now: sent + 2000 })).toBe(sent);
    }
  });
});

describe('SenML in CBOR', () => {
  test('gives what the same pack gives in JSON', () => {
    const labels = { bn: -2, bt: -3, bu: -4, n: 0, u: 1, v: 2, vs: 3, vb: 4, s: 5, t: 6 };
    const encoder = new Encoder({ useRecords: false, mapsAsObjects: false });
    const number = fc.oneof(fc.integer(), fc.double({ min: 1e-9, max: 1e9, noNaN: true }));
    const rest = { n: fc.constantFrom('a', 'b/c'), t: fc.integer({ min: -999, max: 999 }), u: fc.string() };
    const record = fc.oneof(
      fc.record({ ...rest, v: number, s: number, bt: fc.constant(1_699_990_000.5) }),
      fc.record({ ...rest, vs: fc.string({ unit: 'grapheme' }), bn: fc.constant('dev:') }),
      fc.record({ ...rest, vb: fc.boolean() }),
    );
    fc.assert(
      fc.property(fc.array(record), (pack) => {
        const maps = pack.map(
          (fields) => new Map(Object.entries(fields).map(([label, value]) => [labels[label], value])),
        );
        expect(parse(encoder.encode(maps))).toEqual(parse(JSON.stringify(pack)));
      }),
      { seed: 2 },
    );
  });

  test.each([
    ['a half float', '81 a2 00 6161 02 f9c100', -2.5],
    ['a single float', '81 a2 00 6161 02 fa3fc00000', 1.5],
    ['a decimal fraction', '81 a2 00 6161 02 c4 82 21 196ab3', 273.15],
    ['bytes', 'd9d9f7 81 a2 00 6161 08 42fbff', '-_8'],
    ['bytes in pieces', '81 a2 00 6161 08 5f 41fb 41ff ff', '-_8'],
    ['a tag that it does not know', '81 a2 00 6161 03 d820 6168', 'h'],
    ['a 64-bit integer', '81 a2 00 6161 02 1b 1000000000000000', 2 ** 60],
    ['indefinite lengths', '9f bf 00 6161 03 7f 6168 6169 ff ff ff', 'hi'],
  ])('reads %s', (_, digits, value) => expect(pairs(hex(digits))).toEqual([['a', value]]));
});

describe('bad payloads', () => {
  test.each([
    ['too large', `"${'x'.repeat(2 ** 23)}"`, /size limit of 8 MiB/],
    ['too deep', `${'['.repeat(129)}1${']'.repeat(129)}`, /nested more than 128/],
    ['far too deep', '{"a":'.repeat(500_000), /nested more than 128/],
    ['too many values', `[${'1,'.repeat(250_000)}1]`, /more than 250000 values/],
    ['a long name', `{"${'k'.repeat(2000)}":[1,2]}`, /longer than 1024/],
    ['a string that never ends', `["${'\\"'.repeat(200_000)}`, /malformed JSON/],
    ['a bad record', '[{"n":"a","v":1},{"n":"b","v":"2"}]', /record 2: v is not a number/],
    ['a time beyond any date', '[{"n":"a","v":1,"t":1e30}]', /time is out of range/],
    ['binary', hex('0010 4a46 4946'), /binary/],
    ['an image', hex('ffd8 ffe0 0010 4a46 4946'), /not valid UTF-8/],
    ['UTF-16 without its mark', Buffer.from('{"a":1}', 'utf16le'), /encoding option/],
    ['CBOR that claims a huge length', hex('9b 00ffffffffffffff 00'), /malformed CBOR/],
    ['CBOR that is cut short', hex('9a ffffffff 00'), /not enough data/],
    ['CBOR nested just too deep', hex(`${'81'.repeat(129)}00`), /nested more than 128/],
    ['CBOR with more after its end', hex('80 00'), /malformed CBOR/],
    ['CBOR text that is not UTF-8', hex('81 a2 00 6161 03 61ff'), /invalid UTF-8/],
    ['CBOR text with a piece of bytes', hex('81 a2 00 6161 03 7f 4168 ff'), /piece of another type/],
    ['CBOR text whose pieces never end', hex('81 a2 00 6161 03 7f 6168'), /not enough/],
    ['CBOR nested too deep', Buffer.alloc(100_000, 0x81), /nested more than 128/],
  ])('%s', (_, payload, reason) => expect(() => parse(payload)).toThrow(reason));

  test('any bytes give readings or a Rejection', () => {
    fc.assert(
      fc.property(fc.constantFrom(0x81, 0x9f, 0x7b, 0x5b, 0x22), fc.uint8Array(), (first, rest) => {
        try {
          for (const { time } of parse([first, ...rest])) expect(time).toSatisfy(Number.isInteger);
        } catch (error) {
          expect(error).toBeInstanceOf(Rejection);
        }
      }),
      { seed: 3, numRuns: 1000 },
    );
  });
});
