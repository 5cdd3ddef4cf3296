import type { Status } from '../../src/protocol/status.js';
import type { RunProcess } from './freshet.js';

const POLL_MS = 100;

/** The messages that a run's sources have taken since it began. */
export const takenIn = ({ tasks }: Status): number =>
  tasks.reduce((sum, { kind, received }) => sum + (kind === 'source' ? received : 0), 0);

/** For `Pace.accepted`: what the run's status last said. It asks again only while it is being asked. */
export function acceptedBy(run: RunProcess): () => number {
  let [accepted, nextPollAt] = [0, 0];
  return () => {
    if (performance.now() >= nextPollAt) {
      nextPollAt = Infinity;
      void run
        .status()
        .then((status) => (accepted = takenIn(status)))
        .catch(() => {})
        .then(() => (nextPollAt = performance.now() + POLL_MS));
    }
    return accepted;
  };
}
