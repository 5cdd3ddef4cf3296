import { expect, it } from 'vitest';
import { drained } from '../../operators/mqtt/backlog.js';

/** A broker with a window of 20, whose client acknowledges everything between two pings. */
function broker({ queued, livePerPing }) {
  const window = { received: 0, inFlight: 0, maxInFlight: 0 };
  const state = { queued };
  const roundTrip = async () => {
    const sent = Math.min(20, (state.queued += livePerPing));
    state.queued -= sent;
    window.received += sent;
    return true;
  };
  return { state, window, session: { open: true, roundTrip } };
}

it.each([0, 5])(
  "waits for the end of a broker's queue, beside %i live messages a ping",
  async (livePerPing) => {
    const { state, window, session } = broker({ queued: 150, livePerPing });
    expect([await drained(session, window), state.queued]).toEqual([true, 0]);
  },
);

it('gives up when the connection ends', async () => {
  const { window, session } = broker({ queued: 150, livePerPing: 0 });
  expect(await drained({ ...session, roundTrip: async () => false }, window)).toBe(false);
});
