import { setTimeout as sleep } from 'node:timers/promises';
import type { mqtt } from 'freshet';
import type { AckWindow } from './ack-window.js';

const PROBE_EVERY_MS = 50;
/** A broker that reads its queue from disk can leave its window open for a moment. */
const CLEAR_PROBES = 4;
/** A window that is limited in bytes holds a varying number of messages. */
const FULL = 0.9;

/**
 * Resolves to true once the broker has nothing more queued for the session, or to false if the connection ends first.
 *
 * MQTT does not mark the end of a queue. But a broker that has one keeps its window of unacknowledged messages full,
 * and a PINGRESP comes behind all that it has sent. So the queue is empty if a ping finds fewer messages in flight
 * than the window is known to hold.
 */
export async function drained(session: mqtt.Session, window: AckWindow): Promise<boolean> {
  let most = 1;
  for (let clear = 0; clear < CLEAR_PROBES;) {
    await sleep(PROBE_EVERY_MS, undefined, { ref: false });
    const acknowledged = window.received - window.inFlight;
    if (!session.open || !(await session.roundTrip())) return false;
    const inFlight = window.received - acknowledged;
    most = Math.max(most, window.maxInFlight, inFlight);
    clear = inFlight < FULL * most ? clear + 1 : 0;
  }
  return true;
}
