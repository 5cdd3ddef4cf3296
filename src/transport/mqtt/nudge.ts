import { oncePerTurn, systemClock } from '../../platform/clock.js';

/** A message's results leave within this many turns of the event loop: one each for the log, the sink and the client. */
const TURNS_TO_RESULTS = 3;

/**
 * Returns a function to call at each read, which runs `nudge` after the results of that read have been sent. A nudge
 * ahead of them would delay each by a write to a socket, and by the broker's handling of it.
 */
export function afterResults(nudge: () => void): () => void {
  let schedule = nudge;
  for (let turn = 0; turn <= TURNS_TO_RESULTS; turn++) schedule = oncePerTurn(systemClock, schedule);
  return schedule;
}
