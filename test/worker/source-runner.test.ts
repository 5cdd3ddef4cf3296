import { expect, it } from 'vitest';
import { runSource } from '../../src/worker/logs/source-runner.js';
import { simulated } from '../support/in-process/simulated.js';

it.each([
  ['gives up at the deadline', (deadline) => new Promise((resolve) => (deadline.onabort = resolve)), []],
  ['never ends', () => new Promise(() => {}), ['could not close: it took too long']],
])('stops a source whose stop hook %s', async (_, hook, expected) => {
  const { clock, scheduler } = simulated();
  const [life, warnings] = [new AbortController(), []];
  const host = {
    clock,
    context: { signal: life.signal },
    warn: (text) => warnings.push(text),
    onStatusChange() {},
  };
  let hasStopped = false;
  const source = { open: async (context) => context.onStop(hook) };
  void runSource(source, { log: { id: 'log' } }, host).then(() => (hasStopped = true));
  await scheduler.run(1);
  life.abort();
  await scheduler.run(2_400);
  expect(hasStopped).toBe(false);
  await scheduler.run(200);
  expect([hasStopped, warnings]).toEqual([true, expected]);
});

it('fails a source that copies its context', async () => {
  const { clock, scheduler } = simulated();
  const [life, faults] = [new AbortController(), []];
  const host = {
    clock,
    context: { signal: life.signal, warn() {} },
    meter: {},
    onFault: (text) => faults.push(text),
  };
  void runSource(
    { open: ({ accept, ...context }) => context.full || accept(1) },
    { log: { id: 'log' } },
    host,
  );
  await scheduler.run(1);
  life.abort();
  expect(faults[0]).toContain('it copies its context');
});
