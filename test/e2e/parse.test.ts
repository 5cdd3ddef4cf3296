import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tempDir } from '../support/basics.js';
import { freshet, jsonLines } from '../support/cli.js';

const NOW = 1_700_000_000_000;
const parse = (input, ...flags) => freshet(['parse', '--now', `${NOW}`, ...flags, '-'], { input });

test('names a bad line, goes on, and fails at the end', async () => {
  const text = '\ufeff{"Time":"2023-11-14T23:13:19","t":4}\r\n\r\n{"t":\r\n[{"n":"a","u":"W","v":1,"s":2}]';
  const { code, stdout, stderr } = await parse(Buffer.from(text, 'utf16le'), '--timezone', 'Europe/Berlin');
  expect(jsonLines(stdout)).toEqual([
    { name: 't', value: 4, time: NOW - 1000 },
    { name: 'a', value: 1, unit: 'W', time: NOW, sum: 2 },
  ]);
  expect(stderr).toMatch(/line 3: malformed JSON/);
  expect(code).toBe(1);
});

test.each([
  ['comments among JSON', '// exported today\n{"t":4}\n# the end\n'],
  ['a fence around JSON', '```jsonl\n{"t":4}\n```\n'],
  ['a fence around CSV', '```csv\nt,u\n4,\n```\n'],
])('skips %s', async (_, text) => {
  expect(await parse(text)).toMatchObject({ code: 0, stdout: `{"name":"t","value":4,"time":${NOW}}\n` });
});

test('reads every line as it is with --read-as lines', async () => {
  const { stdout } = await parse('# note\n{"t":4}\n', '--read-as', 'lines');
  expect(jsonLines(stdout).map(({ value }) => value)).toEqual(['# note', 4]);
});

test('takes a line that starts with # as a value in a file without JSON', async () => {
  expect(jsonLines((await parse('#ff8800\n')).stdout)).toEqual([
    { name: 'value', value: '#ff8800', time: NOW },
  ]);
});

test('suggests --whole for a pretty-printed file, which then reads it', async () => {
  const pretty = JSON.stringify({ t: 4 }, null, 2);
  expect((await parse(pretty)).stderr).toContain('add --whole');
  expect(await parse(pretty, '--whole')).toMatchObject({
    code: 0,
    stdout: `{"name":"t","value":4,"time":${NOW}}\n`,
  });
});

test('an unknown time zone is wrong usage', async () => {
  expect(await parse('1', '--timezone', 'Berlin')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('IANA'),
  });
});

test('reads CSV as a table', async () => {
  const text = 'sep=;\nFridge log\n\nTIME;TEMP\n;°C\n;\n01/02/2023 10:00;4,5\n';
  expect(jsonLines((await parse(text, '--date-order', 'dmy')).stdout)).toEqual([
    { name: 'temp', value: 4.5, unit: '°C', time: Date.UTC(2023, 1, 1, 10) },
  ]);
  expect((await parse(text)).stderr).toMatch(/line 7: "01\/02\/2023 10:00" .*dateOrder/);
});

test.each(['table', 'file'])(
  'check names a column of a %s that the topology reads in another letter case',
  async (option) => {
    const [file, csv] = [join(tempDir(), 'rooms.ts'), join(tempDir(), 'rooms.csv')];
    const text = 'Sensor,Room\na,dairy';
    writeFileSync(csv, text);
    const check = (name) => {
      const code = `import { topology } from 'freshet';
      import { annotate, fromMqtt, senmlParse, toMqtt } from 'freshet/operators';
      export default topology('rooms', (t) => {
        t.source('in', fromMqtt('a')).pipe('parse', senmlParse())
          .pipe('rooms', annotate({ ${option}: ${JSON.stringify(option === 'file' ? csv : text)} }))
          .keyBy((reading) => reading.fields!.${name}!).sink('out', toMqtt({ topic: 'b' }));
      });`;
      writeFileSync(file, code);
      return freshet(['check', file]);
    };
    expect(await check('room')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('the column "Room"'),
    });
    expect((await check('Room')).code).toBe(0);
  },
);
