import { expect, it } from 'vitest';
import { WritePacer } from '../../src/log/write-pacer.js';
import { simulated } from '../support/in-process/simulated.js';

/** For each rate in turn, sends a second of records. Gives that second's number of writes and its longest wait. */
async function paced(...rates) {
  const { scheduler, clock } = simulated();
  let [waiting, second] = [[], undefined];
  const pacer = new WritePacer(clock, () => {
    second.writes++;
    second.waitMs = Math.max(second.waitMs, clock.monotonic() - waiting[0]);
    waiting = [];
  });
  const seconds = [];
  for (const rate of rates) {
    seconds.push((second = { writes: 0, waitMs: 0 }));
    for (let i = 0; i < rate; i++) {
      clock.after((1_000 * i) / rate, () => (waiting.push(clock.monotonic()), pacer.onRecord()));
    }
    await scheduler.run(1_100);
    expect(waiting).toEqual([]);
  }
  return seconds;
}

it('writes slow input at once, also after fast input', async () => {
  const [before, , after] = await paced(2_000, 20_000, 2_000);
  expect([before, after]).toEqual(Array(2).fill({ writes: 2_000, waitMs: 0 }));
});

it('writes fast input in batches that wait no more than 2 ms', async () => {
  const [{ writes, waitMs }] = await paced(20_000);
  expect(writes).toBeLessThan(700);
  expect(waitMs).toBeCloseTo(2);
});
