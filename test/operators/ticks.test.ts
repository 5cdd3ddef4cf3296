import { ticks } from 'freshet/operators';
import { testContext } from 'freshet/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { until } from '../support/basics.js';

function open(options, overrides) {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const spies = { accept: vi.fn(async () => {}), drop: vi.fn(), setConnected: vi.fn() };
  ticks(options).open(testContext({ ...spies, signal: stop.signal, ...overrides }));
  return spies;
}

test('the first tick comes at once', () => {
  const { accept, setConnected } = open({ everyMs: 3_600_000 });
  expect(accept.mock.calls).toEqual([[expect.any(Number)]]);
  expect(setConnected).toHaveBeenCalledWith(true);
});

test('a simulation has its own period', async () => {
  const { accept } = open({ everyMs: 3_600_000, simulatedEveryMs: 1 }, { simulated: true });
  await until(() => accept.mock.calls.length >= 3);
});

test('ticks are skipped while the log is full', () => {
  const { accept, drop } = open({ everyMs: 3_600_000 }, { full: true });
  expect(accept).not.toHaveBeenCalled();
  expect(drop).toHaveBeenCalledWith('log full');
});
