import { expect, it } from 'vitest';
import { runTrial } from '../../simulation/trial/trial.js';

// test/trials/simulation.test.ts has the seeds after these.
it.each(Array.from({ length: 30 }, (_, i) => i))(
  'keeps every promise through the faults of seed %i',
  async (seed) => {
    await expect(runTrial(seed)).resolves.toBeDefined();
  },
);

it('does exactly the same again for the same seed', async () => {
  const [first, second] = [[], []];
  await runTrial(3, (line) => first.push(line));
  await runTrial(3, (line) => second.push(line));
  expect(first.length).toBeGreaterThan(10);
  expect(second).toEqual(first);
});
