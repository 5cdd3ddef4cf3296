import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PoisonRecordSearch } from '../../src/platform/poison-record-search.js';

const POLICY = {
  failuresToNarrow: 2,
  maxLimit: 16,
  factor: 4,
  successesToWiden: () => 2,
  evidenceToConvict: 3,
};

test('a search convicts exactly the poison records, under any policy', () => {
  const policies = fc.record({
    failuresToNarrow: fc.integer({ min: 1, max: 3 }),
    maxLimit: fc.constantFrom(1, 16, Infinity),
    factor: fc.constantFrom(2, 16),
    successesToWiden: fc.constantFrom(
      () => 2,
      (size) => size,
    ),
    evidenceToConvict: fc.integer({ min: 1, max: 3 }),
  });
  const property = fc.property(
    policies,
    fc.array(fc.boolean(), { maxLength: 100, size: 'max' }),
    (policy, isPoison) => {
      const search = new PoisonRecordSearch(policy);
      const convicted = isPoison.map(() => false);
      for (let next = 0; next < isPoison.length;) {
        const batch = isPoison.slice(next, next + search.limit);
        if (search.isConvicted) {
          convicted[next++] = true;
          search.clearEvidence();
        } else if (batch.includes(true)) search.onFailure(batch.length);
        else {
          next += batch.length;
          search.onSuccess();
        }
      }
      expect(convicted).toEqual(isPoison);
    },
  );
  fc.assert(property, { seed: 1 });
});

test('the limit narrows with failures, and widens with successes until there is none', () => {
  const search = new PoisonRecordSearch(POLICY);
  const limitsOver = (count, event) => Array.from({ length: count }, () => (event(), search.limit));
  expect(limitsOver(4, () => search.onFailure(search.limit))).toEqual([Infinity, 16, 4, 1]);
  expect(limitsOver(6, () => search.onSuccess())).toEqual([1, 4, 4, 16, 16, Infinity]);
});

test('only the failures of a record alone, with no success between them, count against it', () => {
  const search = new PoisonRecordSearch(POLICY);
  search.onFailure(5);
  search.onFailure(1, 2);
  expect(search.isConvicted).toBe(false);
  search.onSuccess();
  search.onFailure(1, 2);
  expect(search.isConvicted).toBe(false);
  search.onFailure(1);
  expect(search.isConvicted).toBe(true);
});
