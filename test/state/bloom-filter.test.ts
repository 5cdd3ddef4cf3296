import { expect, test } from 'vitest';
import { hashText } from '../../src/platform/hash.js';
import { bucketOf, encodeFilter, mayHold } from '../../src/state/bloom-filter.js';
import { viewOf } from '../../src/state/table-format.js';

const hashesOf = (prefix, length) => Array.from({ length }, (_, index) => hashText(prefix + index) | 0);

test.each([1, 21, 22, 50_000])('a filter of %i keys holds them all, and under 0.7% of others', (count) => {
  const added = hashesOf('sensor-', count);
  const view = viewOf(encodeFilter(added));
  const passes = (hash) => mayHold(view, bucketOf(hash, view.byteLength), hash);
  expect(added.every(passes)).toBe(true);
  expect(hashesOf('stranger-', 100_000).filter(passes).length).toBeLessThan(700);
});
