import { expect, it } from 'vitest';
import { resultJson } from '../../src/formats/result-json.js';

it.each([
  ['a Buffer', Buffer.from('abc'), '"YWJj"'],
  ['a typed array', new Float32Array([1, 2]), '[1,2]'],
  ['a Map', new Map([['a', 1]]), '{"a":1}'],
  ['a Set', new Set([1]), '[1]'],
])('writes %s alike as a result, in a list and in a late field', (_, value, json) => {
  expect(resultJson(value, undefined)).toBe(json);
  expect(resultJson([value], undefined)).toBe(`[${json}]`);
  expect(resultJson({ sensor: 'a long enough name', value }, 'x')).toBe(
    `{"id":"x","sensor":"a long enough name","value":${json}}`,
  );
});
