import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { WithheldDetector } from '../../src/transport/mqtt/withheld.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function watch(inherited) {
  const events = { onWithheld: vi.fn(), onOverflow: vi.fn() };
  const detector = new WithheldDetector(events, inherited);
  const receive = (count, idOf) => Array.from({ length: count }, (_, i) => detector.admits(idOf(i)));
  return { ...events, detector, receive };
}

test('a gap after a long backlog ends the connection, and nothing after the gap is handled', () => {
  const { receive, onWithheld } = watch();
  expect(receive(2_000, (i) => ((65_000 + i) % 65_535) + 1)).not.toContain(false);
  expect(receive(2, (i) => 5_000 + i)).toEqual([false, false]);
  expect(onWithheld).toHaveBeenCalledOnce();
});

test('silence after a long backlog ends the connection, though every ping is answered by then', async () => {
  const { detector, receive, onWithheld } = watch();
  receive(2_000, (i) => i + 1);
  await detector.track(Promise.resolve(true));
  vi.advanceTimersByTime(10_000);
  expect(onWithheld).toHaveBeenCalledOnce();
});

test('a subscriber that keeps up stays connected through gaps and silence', async () => {
  const { detector, receive, onWithheld } = watch();
  for (let round = 0; round < 20; round++) {
    expect(receive(500, (i) => 600 * round + i + 1)).not.toContain(false);
    await detector.track(Promise.resolve(true));
  }
  vi.advanceTimersByTime(10_000);
  expect(onWithheld).not.toHaveBeenCalled();
});

test('a broker that picks its packet ids in another way is left alone', () => {
  const { receive, onWithheld } = watch();
  expect(receive(5_000, (i) => ((i * 7_919) % 65_535) + 1)).not.toContain(false);
  vi.advanceTimersByTime(10_000);
  expect(onWithheld).not.toHaveBeenCalled();
});

test('the backlogs of successive connections add up to an overflow, in which a redelivery counts once', () => {
  const { receive, onOverflow } = watch({ length: 58_000, lastId: 9_000 });
  receive(10_000, (i) => i + 1);
  expect(onOverflow).not.toHaveBeenCalled();
  receive(2_000, (i) => i + 10_001);
  expect(onOverflow).toHaveBeenCalled();
});
