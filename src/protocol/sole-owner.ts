import { pause } from '../platform/clock.js';
import { ANYONE, type Endpoint } from '../transport/endpoint.js';

const ATTEMPTS = 10;
const WAIT_MS = 1_000;

/** The lease of a server that may have a standby (coordinator/lease.ts). */
export interface LeaseTerm {
  readonly group: string;
  readonly term: number;
  markLost(): void;
}

interface Claim {
  ageMs: number;
  group?: string;
  term?: number;
}

/**
 * Checks that no live process already has this endpoint's address, and from then on answers other processes' checks.
 * If two processes check at once, the one that began first keeps the address. A server that is asked by its own
 * successor gives way.
 */
export async function isSoleOwner(endpoint: Endpoint, lease?: LeaseTerm): Promise<boolean> {
  const { clock, self } = endpoint;
  const since = clock.monotonic();
  const taken = new AbortController();
  endpoint.bind<Claim>('who', ({ ageMs, group, term = 0 }, from) => {
    if (lease && lease.group === group && lease.term < term) return lease.markLost();
    const isOlder = clock.monotonic() - since > ageMs;
    if (from.incarnation !== self.incarnation && isOlder && !taken.signal.aborted)
      endpoint.send(from, 'taken', null);
  });
  const unbind = endpoint.bind('taken', () => taken.abort());
  const claim = (): Claim => ({ ageMs: clock.monotonic() - since, group: lease?.group, term: lease?.term });
  const ask = (): void => endpoint.send({ address: self.address, incarnation: ANYONE }, 'who', claim());
  // Several short waits, so that one pause of this process cannot use up the time for an answer.
  for (let asked = 0; asked < ATTEMPTS && !taken.signal.aborted; asked++) {
    ask();
    await pause(clock, WAIT_MS / ATTEMPTS, taken.signal);
  }
  unbind();
  return !taken.signal.aborted;
}
