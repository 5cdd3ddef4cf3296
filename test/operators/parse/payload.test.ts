import { readFileSync } from 'node:fs';
import { Encoder } from 'cbor-x';
import fc from 'fast-check';
import { Rejection } from 'freshet';
import { describe, expect, test } from 'vitest';
import { parsePayload } from '../../../src/formats/payload/index.js';
import { lacks, shared } from '../../support/basics.js';
import { jsonLines } from '../../support/cli.js';

const NOW = 1_700_000_000_000;
const parse = (payload, options?) => parsePayload(Buffer.from(payload), { now: NOW, ...options });
const pairs = (payload) => parse(payload).map(({ name, value }) => [name, value]);
const timeOf = (time, options?) => parse(JSON.stringify({ time, a: 1 }), options).at(-1).time;
const hex = (digits) => Buffer.from(digits.replaceAll(' ', ''), 'hex');

describe.skipIf(lacks('shared'))('reference data', () => {
  test.each(['senml', 'devices'])('every case in %s.jsonl', (file) => {
    for (const { id, payload, readings, includes } of jsonLines(
      readFileSync(shared('inputs', `${file}.jsonl`), 'utf8'),
    )) {
      if (readings) expect(parse(payload), id).toStrictEqual(readings);
      else if (includes) expect(parse(payload), id).toEqual(expect.arrayContaining(includes));
      else expect(() => parse(payload), id).toThrow(Rejection);
    }
  });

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
  ])('reads the time %s', (time, expected) => expect(timeOf(time)).toBe(expected));

  test('can use the time of arrival', () => expect(timeOf(1_600_000_000, { time: 'arrival' })).toBe(NOW));
});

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
    ['binary', hex('ffd8 ffe0 0010 4a46 4946'), /binary/],
    ['CBOR that claims a huge length', hex('9b 00ffffffffffffff 00'), /cut short/],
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
