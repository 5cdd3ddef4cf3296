import { expect, it } from 'vitest';
import { FAULTS } from '../../simulation/trial/faults.js';
import { runTrial } from '../../simulation/trial/trial.js';

it('keeps every promise through the faults of 270 seeds, which bring every kind of fault and cluster', async () => {
  const outcomes = [];
  for (let seed = 30; seed < 300; seed++) outcomes.push(await runTrial(seed));
  expect(new Set(outcomes.flatMap(({ faults }) => faults))).toEqual(new Set(Object.keys(FAULTS)));
  expect(new Set(outcomes.map(({ design }) => design.layout)).size).toBe(5);
  expect(outcomes.filter(({ repeats }) => repeats > 0).length).toBeGreaterThan(30);
});
