import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { testOperator } from 'freshet/testing';
import { describe, expect, test } from 'vitest';
import { annotate } from '../../../operators/parse/annotate.js';
import { csvParse } from '../../../operators/parse/csv-parse.js';
import { lacks, shared, tempDir } from '../../support/basics.js';

const NOW = 1_700_000_000_000;

async function run(operator, ...values) {
  const h = await testOperator(operator, { now: NOW });
  await h.push(...values);
  await h.close();
  return h;
}

const csv = (text, options?) => run(csvParse(options), { topic: 'logs', payload: Buffer.from(text) });
const row = (sensor, values = {}) => ({ sensor, time: NOW, values });

const CLEAN = 'id,room,limit\n0012,"Kühlraum, east",1200.5\np2,Dock,-18\n';
const SAVED_AS = {
  clean: CLEAN,
  'semicolons and decimal commas': 'id;room;limit\r\n0012;Kühlraum, east;1.200,5\r\np2;Dock;-18\r\n',
  'a sep line': 'sep=|\nid|room|limit\n0012|Kühlraum, east|1200.5\np2|Dock|(18)',
  'UTF-16 with tabs': Buffer.from(
    '\ufeffid\troom\tlimit\n0012\tKühlraum, east\t1,200.5\np2\tDock\t−18',
    'utf16le',
  ),
  'a BOM, quotes and spaces':
    '\ufeff"id", "room", "limit"\r"0012", "Kühlraum, east", "1200.5"\r p2 , Dock , -18',
  'a title and empty rows': `Rooms,,\nExported:,2024-01-01\n\n${CLEAN.replace('p2', ',,\n\np2')}`,
  'a title with as many cells': `Rooms, building A, east\n${CLEAN}`,
  'a line of units': CLEAN.replace('\n', '\n,,(-)\n'),
  'dashes for units': CLEAN.replace('\n', '\n,,-\n'),
  'headings over the header': `Where,,Alarm\n${CLEAN}`,
  'an empty last column': CLEAN.replaceAll('\n', ',\n'),
  'a repeated header': CLEAN.replace('p2', 'id,room,limit\np2'),
};

describe.each(Object.entries(SAVED_AS))('a table with %s', (_, saved) => {
  const first = { room: 'Kühlraum, east', limit: 1200.5 };
  const second = { room: 'Dock', limit: -18 };

  test('is parsed', async () => {
    const h = await csv(saved, { sensorField: 'ID' });
    expect(h.rejected).toEqual([]);
    expect(h.output).toEqual([row('0012', { id: '0012', ...first }), row('p2', { id: 'p2', ...second })]);
  });

  test('is looked up in', async () => {
    const h = await run(annotate({ table: saved }), row('0012'), row('p2'));
    expect(h.output).toEqual([row('0012', first), row('p2', second)]);
  });
});

describe('csvParse', () => {
  test('reads a line without a header, given its columns', async () => {
    const { output } = await csv('1699999999;4,5;;TRUE\0', { columns: ['ts', 't', 'gone', 'open'] });
    expect(output).toEqual([
      { sensor: 'logs', time: NOW - 1000, values: { t: 4.5, gone: null, open: true } },
    ]);
  });

  test('reads local times, and a line of units', async () => {
    const { output } = await csv('Time;t\n;[°C]\n14.11.2023 23:13;1\n2023/11/14 23:13:20;#DIV/0!', {
      timezone: 'Europe/Berlin',
    });
    expect(output).toEqual([
      { sensor: 'logs', time: NOW - 20_000, values: { t: 1 }, units: { t: '°C' } },
      { sensor: 'logs', time: NOW, values: { t: null }, units: { t: '°C' } },
    ]);
  });

  test.each([
    ['t,h\nC,%\n20,30', { t: 'C', h: '%' }],
    ['time,t,wind\nUTC,deg C,m/s\n1700000000,20,3', { t: 'deg C', wind: 'm/s' }],
    ['id,t,depth\nN/A,°C,(fathoms)\na,20,3', { t: '°C', depth: 'fathoms' }],
    ['p,dust,n\nhPa,µg/m³,counts\n990,20,3', { p: 'hPa', dust: 'µg/m³', n: 'counts' }],
    ['Date,t\nyyyy-mm-dd hh:mm,°C\n2023-11-14 22:10,4.5', { t: '°C' }, { timeField: 'Date' }],
    ['TIMESTAMP,n,v\nTS,RN,Volts\n2023-11-14 22:10:00,1,12.5', { n: 'RN', v: 'Volts' }],
    ['time,t,n\n,Celsius,pcs\n2023-11-14 22:10,4.5,7', { t: 'Celsius', n: 'pcs' }],
  ])('finds the units in %j', async (text, units, options?) => {
    expect((await csv(text, options)).output.map((row) => row.units)).toEqual([units]);
  });

  test.each([
    't,h\nNaN,NaN\n20,30',
    't,h\nN/A,null\n20,30',
    't,h\n-,-\n20,30',
    't,h\nERR,ERR\n20,30',
    't,h\n(5),(6)\n20,30',
    'time,t,h\n,ERR,ERR\n1700000000,20,30',
    'id,t,unit,class\nfreezer,NaN,C,A\nfridge,4.5,C,B',
    'phase,power\nA,n/a\nB,230',
    'id,state\nA1,open\n17,shut',
    'id,grade\nA,C\n17,5',
    'id,t,h\nNA,,\nDE,20,30',
    'id,grade\nNone,C\nDE,5',
    'time,state\n,open\n1700000000,5',
  ])('takes the first row of %j for data', async (text) => {
    const { output } = await csv(text, { sensorField: 'id' });
    expect(output.map((row) => row.units)).toEqual([undefined, undefined]);
  });

  test.each([
    ['a;b\n1.234;x\n2,5;y', {}, 1234],
    ['a;b\n1,234;x', {}, 1.234],
    ['a,b\n00.412,x', {}, 0.412],
    ['a;b\n-012,50;x', {}, -12.5],
    ['a,b\n"001,234",x', {}, 1.234],
    ['a,b\n0012,x', {}, '0012'],
    ['a,b\n"1,234",x\n2.5,y', {}, 1234],
    ['a,b\n"1,234",x', { decimal: ',' }, 1.234],
  ])('settles the number in %j', async (text, options, value) => {
    expect((await csv(text, options)).output[0].values.a).toBe(value);
  });

  test.each([
    ['Station,North\ntime,t\n1700000000,4.5', {}],
    ['Logger 7;2024-03-01\ntime;t\n1700000000;4,5', {}],
    ['Station,North\nSerial,1234\nt,Timestamp\n4.5,2023-11-14 22:13:20', {}],
    ['Station,North\nwhen,t\n1700000000,4.5', { timeField: 'when' }],
  ])('finds the header below the title in %j', async (text, options) => {
    expect((await csv(text, options)).output).toEqual([row('logs', { t: 4.5 })]);
  });

  test('does not take a shorter title that holds the word "time" for the header', async () => {
    const { output } = await csv('Time,UTC,\nDate,t,h\n2023-11-14 22:10:00,4.5,50');
    expect(output.map(({ values }) => [values.t, values.h])).toEqual([[4.5, 50]]);
  });

  test('does not take a row that holds the word "time" for the header', async () => {
    const { output } = await csv('event,what\nsync,time\nboot,7');
    expect(output.map(({ values }) => values.event)).toEqual(['sync', 'boot']);
  });

  test.each([
    [['14/11/2023 22:13:20'], {}, NOW],
    [['11/14/2023 10:13:20 PM'], {}, NOW],
    [['14 Nov 2023 22:13:20'], {}, NOW],
    [['01/02/2023', '13/02/2023'], {}, Date.UTC(2023, 1, 1)],
    [['01/02/2023', '01/13/2023'], {}, Date.UTC(2023, 0, 2)],
    [['01/02/2023'], { dateOrder: 'mdy' }, Date.UTC(2023, 0, 2)],
  ])('reads the first of the dates %j', async (dates, options, time) => {
    const h = await csv(`Station,North\ntime,t\n${dates.join(',1\n')},1`, options);
    expect(h.rejected).toEqual([]);
    expect(h.output[0]).toEqual({ ...row('logs', { t: 1 }), time });
  });

  test.each([
    'Date,Time,t\n2023-11-14,21:13:20,1',
    'Logger;7\nTIME;DATE;t\n9:13:20 PM;11/14/2023;1',
    'date,time,t\n14 Nov 2023,2023-11-14 21:13:20,1',
    'Date,Time (local),t\n2023-11-14,21:13:20,1',
    'Date,t\n14/11/2023 21:13:20,1',
    'Date/Time,t\n2023-11-14 21:13:20,1',
    '"Date and time",t\n2023-11-14 21:13:20,1',
    't,Timestamp [ms]\n1,1699996400000',
    'created_at,t\n2023-11-14 21:13:20 UTC,1',
    '"Date Time, GMT+01:00",t\n11/14/23 10:13:20 PM,1',
    'Time (UTC),t\n2023-11-14T21:13:20Z,1',
    '_time,t\n2023-11-14T21:13:20Z,1',
  ])('finds the time in %j', async (text) => {
    expect((await csv(text)).output).toMatchObject([{ time: NOW - 3_600_000, values: { t: 1 } }]);
  });

  test.each([
    ['Time (s),t\n12.5,1', {}],
    ['Date,t\nsoon,1', {}],
    ['Time of calibration,t\n2023-01-01 10:00,1', {}],
    ['Date,t\n2023-01-01 10:00,1', { timeField: false }],
  ])('takes the arrival time for %j with %j, and keeps every value', async (text, options) => {
    const [{ time, values }] = (await csv(text, options)).output;
    expect([time, Object.keys(values).length]).toEqual([NOW, 2]);
  });

  test('believes a header that names UTC, and refuses an ambiguous date under any header', async () => {
    const { output } = await csv('Time (UTC),t\n2023-11-14 21:13:20,1', { timezone: 'Asia/Tokyo' });
    expect(output[0].time).toBe(NOW - 3_600_000);
    expect((await csv('Date,t\n01/02/2023 10:00,1')).rejected[0].reason).toContain('dateOrder');
  });

  test('settles a date beside a time of day by its column', async () => {
    const { output } = await csv('date,time,t\n01/02/2023,09:00,1\n13/02/2023,09:00,2');
    expect(output[0].time).toBe(Date.UTC(2023, 1, 1, 9));
  });

  test.each([
    ['1,5;2,5', { a: 1.5, b: 2.5 }],
    ['"A" wing,5" pipe', { a: '"A" wing', b: '5" pipe' }],
    ['"x, ""y"" z" , "1"', { a: 'x, "y" z', b: 1 }],
    ['Log\nA,B\n1,2', { a: 1, b: 2 }],
  ])('splits %j into its columns', async (text, values) => {
    expect((await csv(text, { columns: ['a', 'b'] })).output).toEqual([row('logs', values)]);
  });

  test('reads the encoding that it is given, as annotate does', async () => {
    const table = Buffer.from(CLEAN, 'latin1');
    const encoding = 'windows-1252';
    expect((await csv(table)).rejected[0].reason).toContain('encoding');
    expect((await csv(table, { encoding })).output[0].values.room).toBe('Kühlraum, east');
    expect((await run(annotate({ table, encoding }), row('0012'))).output[0].values.room).toBe(
      'Kühlraum, east',
    );
  });

  test('names a bad line, and keeps the others', async () => {
    const h = await csv('a,b\n"1\n",2\n\n3\n4,5\n6,7,8');
    expect(h.output.map(({ values }) => values.b)).toEqual([2, 5]);
    expect(h.rejected).toMatchObject([{ reason: 'line 5: it has 1 cells for 2 columns (and 1 more)' }]);
  });

  test.each([
    ['a,b\n"1,234",x', /thousands separator/],
    ['time,a\n01/02/2024 10:00,1', /line 2: "01\/02\/2024 10:00" is an ambiguous date.*dateOrder/],
    ['1,2\n3,4', /not a header/],
    ['a,a\n1,2', /twice/],
    ['a,b\n1,"2', /line 2 opens a quote/],
    ['PK\x03\x04', /save it as CSV/],
    ['\n'.repeat(250_001), /more than 250000 lines/],
  ])('names the cause of fault %#', async (text, reason) => {
    const h = await csv(text);
    expect(h.output).toEqual([]);
    expect(h.rejected[0].reason).toMatch(reason);
  });
});

describe('annotate', () => {
  test("adds text to a reading's fields, by one of them", async () => {
    const reading = { sensor: 'x', name: 't', value: 1, time: NOW, fields: { device: 'p1' } };
    const { output } = await run(annotate({ table: 'limit;Device;note\n4,5;p1;', by: 'device' }), reading);
    expect(output).toEqual([{ ...reading, fields: { device: 'p1', limit: '4.5' } }]);
    expect(reading.fields).toEqual({ device: 'p1' });
  });

  test.each(['dairy-door', '28-0316a279', 'A', 'NA'])(
    'keeps the first key, %s, above a number',
    async (key) => {
      const { output } = await run(annotate({ table: `sensor,room\n${key},C\n101,meat` }), row(key));
      expect(output).toEqual([row(key, { room: 'C' })]);
    },
  );

  test.each([
    ['Probes, building A\nsensor,room\na,dairy\nb,meat', {}, { room: 'dairy' }],
    ['Probes, building A\nroom,probe\ndairy,a', { keyColumn: 'probe' }, { room: 'dairy' }],
    ['sensor,room,\na,dairy,door\nb,meat,\nc,101,', {}, { room: 'dairy', column3: 'door' }],
    ['mac,type\na,sensor\nb,gateway', {}, { type: 'sensor' }],
  ])('finds the header of %j', async (table, options, values) => {
    expect((await run(annotate({ table, ...options }), row('a'))).output).toEqual([row('a', values)]);
  });

  test('adds columns as they are written, or as they are selected', async () => {
    const added = async (select?) =>
      (await run(annotate({ table: 'Sensor,Room,CO2\na,dairy,5', select }), row('a'))).output;
    expect(await added()).toEqual([row('a', { Room: 'dairy', CO2: 5 })]);
    expect(await added(['room'])).toEqual([row('a', { room: 'dairy' })]);
    await expect(added(['floor'])).rejects.toThrow('no column "floor"');
  });

  test('finds a number under the key that spells it, unless two do', async () => {
    const table = 'fw,state\n1.10,new\n2.1,old\n2.10,beta\n7,first';
    const rows = [1.1, 7, 2.1, '2.10'].map((fw) => row('a', { fw }));
    const { output, rejected } = await run(annotate({ table, by: 'fw' }), ...rows);
    expect(output.map(({ values }) => values.state)).toEqual(['new', 'first', 'beta']);
    expect(rejected).toMatchObject([
      { reason: '"fw" is the number 2.1, which may be the key "2.1" or "2.10"' },
    ]);
  });

  test('follows its policy for a key that is not there', async () => {
    const miss = (onMiss) => run(annotate({ table: { a: { room: 'Dock' } }, onMiss }), row('constructor'));
    const passed = await miss('pass');
    expect(passed.output).toEqual([row('constructor')]);
    expect(passed.warnings).toEqual([expect.stringContaining('whose first key is "a"')]);
    expect((await miss('drop')).drops).toEqual({ 'not in the table': 1 });
    expect((await miss('reject')).rejected).toMatchObject([{ reason: '"constructor" is not in the table' }]);
  });

  test('reads a file without a header, in both forms', async () => {
    const file = join(tempDir(), 'sites.txt');
    writeFileSync(file, 'k1:north,6\n02:00:5e,south,7\n');
    const { output } = await run(annotate({ file, columns: ['site', 'floor'] }), row('k1'), row('02:00:5e'));
    expect(output.map(({ values }) => values)).toEqual([
      { site: 'north', floor: 6 },
      { site: 'south', floor: 7 },
    ]);
  });

  test('looks for no units in a table without a header', async () => {
    const { output } = await run(annotate({ table: '-,C\nb,5', columns: ['grade'] }), row('-'));
    expect(output).toEqual([row('-', { grade: 'C' })]);
  });

  test.skipIf(lacks('shared'))("reads RIoTBench's table of city sensors", async () => {
    const options = { file: shared('riotbench/data/city-metadata.txt'), columns: ['location', 'type'] };
    const { output } = await run(annotate(options), row('ci4lnqzte000002xpokc9d25v1'));
    expect(Object.keys(output[0].values)).toEqual(['location', 'type']);
  });

  test.each([
    [{}, /either table or file/],
    [{ file: 'absent.csv' }, /cannot use absent.csv/],
    [{ table: 'rooms.csv' }, /it is a path/],
    [{ table: 'k1:north,x' }, /no header/],
    [{ table: 'id,room\na,x\na,y' }, /line 3: the key "a" was given before/],
    [{ table: CLEAN, keyColumn: 'probe' }, /no column "probe"/],
  ])('refuses %j', (options, reason) => expect(run(annotate(options))).rejects.toThrow(reason));
});
