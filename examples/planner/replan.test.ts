import { expect, test, vi } from 'vitest';

test('planning again beats leaving a slower operator where it is', async () => {
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  await import('./replan.js');
  expect(log).toHaveBeenCalledWith(expect.stringMatching(/^moving saves [1-9][\d.]* ms$/));
});
