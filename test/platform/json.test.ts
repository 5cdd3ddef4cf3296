import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseJsonFile, parseJsonLines } from '../../src/platform/json.js';
import { readClusterFile } from '../../src/server/cluster-file.js';
import { readProblem } from '../../src/tools/plan/files.js';
import { tempFile } from '../support/basics.js';

const parse = (text) => parseJsonFile(Buffer.from(text));

test('comments and trailing commas change no value', () => {
  fc.assert(
    fc.property(fc.json(), (json) => {
      const commented = `// a, ]\r\n{"a": [${json}, /* "b" */ ], "//": "/*,]", // c\n}`;
      expect(parse(commented)).toEqual({ a: [JSON.parse(json)], '//': '/*,]' });
    }),
    { seed: 1 },
  );
});

test.each([
  ['{\r\n  "a": 1\r\n  "b": 2\r\n}', 'line 3, column 3: comma expected'],
  ["/* é */ {'a': 1}", "line 1, column 10: invalid symbol, at 'a'"],
  ['[1,,]', 'line 1, column 4: value expected'],
  ['{} /* open', 'line 1, column 4: unexpected end of comment'],
  ['', 'line 1, column 1: value expected'],
  ['['.repeat(1e6), 'line 1, column 101: nested over 100 deep'],
])('a syntax error is named with its place (%#)', (text, message) => {
  expect(() => parse(text)).toThrow(message);
});

test('__proto__ is a key like any other', () => {
  const value = parse('{"__proto__": {"remote": true},}');
  expect([Object.keys(value), value.remote]).toEqual([['__proto__'], undefined]);
});

test('a file of lines may have comments, and a comma after each value', () => {
  expect(parseJsonLines(Buffer.from('/* a\nb */\n{"a":1,}, // c\n\n2'))).toEqual([
    { line: 3, value: { a: 1 } },
    { line: 5, value: 2 },
  ]);
  expect(() => parseJsonLines(Buffer.from('1\n/**/ {a}'))).toThrow('line 2, column 7');
});

test('cluster and problem files are read this way, and named in errors', async () => {
  expect(readClusterFile(tempFile('c.json', '{"nodes": [{"id": "a"},]} // one')).nodes).toHaveLength(1);
  await expect(readProblem(tempFile('p.json', '{\n?'))).rejects.toThrow(
    'p.json: not JSON at line 2, column 1',
  );
  expect(() => parseJsonFile(Buffer.from('{\n"ü"', 'latin1'))).toThrow(/line 2 .*save it as UTF-8/);
});
