import { expect, it } from 'vitest';
import { simulateScale } from '../../simulation/scale.js';

it('has control traffic that grows no faster than the number of nodes', async () => {
  const [small, large] = [await simulateScale(10), await simulateScale(37)];
  // A square would give four times as much for each node. A checkpoint may or may not fall within a short phase.
  for (const [phase, limit] of Object.entries({ steady: 1.25, deploy: 2, replan: 2.5 })) {
    for (const measure of ['controlMessages', 'controlBytes']) {
      const [few, many] = [small, large].map((result) => result[phase][measure] / (result.nodes - 1));
      expect(few).toBeGreaterThan(0);
      expect(many / few, `${measure} of ${phase}`).toBeLessThan(limit);
    }
  }
}, 240_000);
