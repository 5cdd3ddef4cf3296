// What a server may do while its lease has lapsed. A standby may have taken over, or the store may only be down.
import { type Clock, every } from '../platform/clock.js';
import { FreshetError } from '../platform/errors.js';
import type { BlobStore } from '../stores/blob-store.js';
import type { Bus, OpenBus } from '../transport/bus.js';
import type { Lease } from './lease.js';

const CHECK_MS = 250;
/** A check that is this late means that the process was paused. A takeover needs a longer pause. */
const PAUSED_MS = 2_500;

/** Writes need the lease, and one that is under way is aborted when that lapses. Writers retry, as in an outage. */
export function guardedStore(store: BlobStore, lease: Lease, clock: Clock): BlobStore {
  async function guarded<T>(
    given: AbortSignal | undefined,
    write: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const lapse = new AbortController();
    const check = (): void => {
      if (!lease.isHeld) lapse.abort(new FreshetError(whyNotHeld(lease)));
    };
    check();
    lapse.signal.throwIfAborted();
    const cancel = every(clock, CHECK_MS, check);
    return write(given ? AbortSignal.any([given, lapse.signal]) : lapse.signal).finally(cancel);
  }
  return {
    put: (name, bytes, signal) => guarded(signal, (limit) => store.put(name, bytes, limit)),
    putIfAbsent: (name, bytes, signal) => guarded(signal, (limit) => store.putIfAbsent(name, bytes, limit)),
    delete: (name, signal) => guarded(signal, (limit) => store.delete(name, limit)),
    get: (name, signal) => store.get(name, signal),
    list: (prefix, signal) => store.list(prefix, signal),
    space: () => store.space?.(),
  };
}

function whyNotHeld({ isLost, storeError }: Lease): string {
  return isLost ? 'another server has taken over' : (storeError ?? "this server's lease has lapsed");
}

/**
 * A coordinator's bus, which drops what it sends when it may have been deposed. Its nodes then get no orders, and their
 * sinks stop as their own leases end.
 *
 * Results should flow through an outage of the store. So a coordinator goes on with a lapsed lease for as long as it
 * has been awake and on the broker without a break: a successor announces itself there (protocol/sole-owner.ts).
 */
export function guardedBus(openBus: OpenBus, lease: Lease, clock: Clock): OpenBus {
  return (listener): Bus => {
    const bus = openBus(listener);
    let checkedAt = clock.monotonic();
    let wouldHaveHeard = lease.isHeld;
    const mayLead = (): boolean => {
      const now = clock.monotonic();
      wouldHaveHeard = lease.isHeld || (wouldHaveHeard && bus.connected && now - checkedAt < PAUSED_MS);
      checkedAt = now;
      return wouldHaveHeard && !lease.isLost;
    };
    const cancel = every(clock, 4 * CHECK_MS, mayLead);
    return {
      get connected() {
        return bus.connected && !lease.isLost;
      },
      publish: (topic, bytes) => void (mayLead() && bus.publish(topic, bytes)),
      close() {
        cancel();
        return bus.close();
      },
    };
  };
}
