import { defineOperator, emitEach } from 'freshet';
import { testOperator } from 'freshet/testing';
import { bufferCount, filter, map, mergeMap, pipe } from 'rxjs';
import { expect, test } from 'vitest';

const isNumber = (value) => typeof value === 'number';
const operator = (only) => defineOperator('test', { implementations: { only } });
const later = (value) => Promise.resolve(value);

test.each([
  ['a filter', 2, filter(isNumber)],
  ['a filter before state', 2, pipe(filter(isNumber), bufferCount(10))],
  ['a filter after a promise', 2, pipe(mergeMap(later), filter(isNumber))],
  ['a filter after context.async', 2, operator((context) => pipe(context.async(later), filter(isNumber)))],
  [
    'a filter of parts',
    2,
    pipe(
      mergeMap((value) => [value, value, 'x']),
      filter(isNumber),
    ),
  ],
  ['state', 0, bufferCount(10)],
  ['a promise', 0, mergeMap(later)],
  ['a rejection', 0, map((value) => value.toFixed())],
  ['a drop', 0, operator((context) => emitEach(() => context.drop('unwanted')))],
])('%s counts %i of two texts and three numbers as filtered', async (_, filtered, step) => {
  const h = await testOperator(step);
  await h.push(1, 'abc', 2, 3, 'def');
  expect([...h.run.meters.values()].reduce((sum, meter) => sum + meter.filtered, 0)).toBe(filtered);
});
