import fc from 'fast-check';
import { expect, test } from 'vitest';
import { plan } from '../../src/planner-service/index.js';
import { optimum, problems } from './oracle.js';

test('with direct links, plans agree with brute force even where a detour would be quicker', () => {
  const latencies = fc.array(fc.nat(30), { minLength: 16, maxLength: 16 });
  const property = fc.property(
    problems,
    latencies,
    fc.constantFrom('max', 'sum'),
    (given, times, aggregate) => {
      const links = given.devices.flatMap(({ id: to }, i) =>
        given.devices.slice(0, i).map(({ id: from }, j) => ({ from, to, latency: times[4 * i + j] })),
      );
      const problem = { ...given, links, direct: true };
      const best = optimum(problem, aggregate);
      fc.pre(best < Infinity);
      expect(plan(problem, { aggregate, timeLimitMs: Infinity }).cost).toBeCloseTo(best, 6);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test('with direct links, two devices with no link between them are a split network', () => {
  const problem = {
    devices: [{ id: 'a' }, { id: 'b' }, { id: 'c' }],
    links: ['a', 'c'].map((to) => ({ from: 'b', to, latency: 1 })),
    operators: [{ id: 'step', costs: { a: 1, b: 1, c: 1 } }],
    direct: true,
  };
  expect(() => plan(problem)).toThrow('no route joins "a" to "c"');
});
