import { pause } from '../platform/clock.js';
import { ANYONE, type Endpoint } from '../transport/endpoint.js';

const ATTEMPTS = 10;
const WAIT_MS = 1_000;

/**
 * Checks that no live process already has this endpoint's address, and from then on answers other processes' checks.
 * If two processes check at once, the one that began first keeps the address.
 */
export async function isSoleOwner(endpoint: Endpoint): Promise<boolean> {
  const { clock, self } = endpoint;
  const since = clock.monotonic();
  const taken = new AbortController();
  endpoint.bind<number>('who', (theirAge, from) => {
    const isOlder = clock.monotonic() - since > theirAge;
    if (from.incarnation !== self.incarnation && isOlder && !taken.signal.aborted)
      endpoint.send(from, 'taken', null);
  });
  const unbind = endpoint.bind('taken', () => taken.abort());
  const ask = (): void =>
    endpoint.send({ address: self.address, incarnation: ANYONE }, 'who', clock.monotonic() - since);
  // Several short waits, so that one pause of this process cannot use up the time for an answer.
  for (let asked = 0; asked < ATTEMPTS && !taken.signal.aborted; asked++) {
    ask();
    await pause(clock, WAIT_MS / ATTEMPTS, taken.signal);
  }
  unbind();
  return !taken.signal.aborted;
}
