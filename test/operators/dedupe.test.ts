import fc from 'fast-check';
import { dedupe } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { expect, test } from 'vitest';

const start = (options) =>
  testOperator(dedupe({ id: ({ id }) => id, withinMs: 1_000, ...options }), {
    keyBy: ({ key = 'a' }) => key,
  });
const strongest = (kept, copy) => (copy.rssi > kept.rssi ? copy : kept);

test('agrees with a naive model, with and without merging, across restarts', async () => {
  const step = fc.record({
    key: fc.constantFrom('a', 'b'),
    id: fc.nat(2),
    rssi: fc.nat(9),
    pauseMs: fc.constantFrom(0, 100, 300, 700, 1_000),
    restart: fc.boolean(),
  });
  const property = fc.asyncProperty(
    fc.array(step, { maxLength: 20, size: 'max' }),
    fc.boolean(),
    async (steps, merges) => {
      const h = await start(merges ? { merge: strongest, waitMs: 300 } : {});
      const groups = [];
      for (const [n, { pauseMs, restart, ...rest }] of steps.entries()) {
        await h.advance(pauseMs);
        if (restart) await h.restart();
        const tuple = { ...rest, n };
        await h.push(tuple);
        const group = groups.find(
          ({ best, at }) => best.key === tuple.key && best.id === tuple.id && h.now < at + 1_000,
        );
        if (!group) groups.push({ best: tuple, at: h.now });
        else if (merges && h.now < group.at + 300) group.best = strongest(group.best, tuple);
      }
      await h.advance(1_000);
      const inOrder = (tuples) => tuples.toSorted((a, b) => a.n - b.n);
      expect(inOrder(h.output)).toEqual(inOrder(groups.map(({ best }) => best)));
      await h.close();
    },
  );
  await fc.assert(property, { seed: 20, numRuns: 30 });
});

test('in a backlog, an id that is used again later in event time is no copy', async () => {
  const h = await start();
  await h.push(...[5_900, 9_000, 6_100, 9_000, 6_900].map((time) => ({ id: 1, time })));
  expect(h.output.map(({ time }) => time)).toEqual([5_900, 9_000, 6_900]);
  expect(h.drops).toEqual({ duplicate: 2 });
});

test('merges a copy that the broker kept during a stop', async () => {
  const h = await start({ merge: strongest });
  await h.push({ id: 1, rssi: -110 });
  await h.restart(3_600_000);
  await h.advance(500);
  await h.push({ id: 1, rssi: -80 });
  await h.advance(500);
  expect(h.output).toEqual([{ id: 1, rssi: -80 }]);
});

test('rejects a tuple without an id, and a copy that cannot be merged', async () => {
  const h = await start({ merge: () => undefined });
  await h.push({}, { id: 1 }, { id: 1 });
  await h.advance(1_000);
  expect(h.output).toEqual([{ id: 1 }]);
  expect(h.rejected.map(({ reason }) => reason)).toEqual([
    expect.stringContaining('has no id'),
    expect.stringContaining('"merge" returned nothing'),
  ]);
});
