// Measures the delay and bandwidth to another endpoint, or through the broker and back to the same endpoint.
import { pause } from '../platform/clock.js';
import type { Endpoint, Peer } from './endpoint.js';
import { bytesPerMs } from '../model/link.js';

const PORTS = { ping: 'ping', pong: 'pong' };
const TIMEOUT_MS = 10_000;
const PING_GAP_MS = 20;
/** Each size is tried only if the size before it crossed quickly, so no probe fills a link for long. */
const PADDINGS = [1, 4, 16, 64, 256].map((kib) => kib * 2 ** 10);
/** A shorter crossing would be mostly noise. */
const MIN_CROSSING_MS = 25;
const MAX_CROSSING_MS = 250;
const REPEATS = 3;
const HALF = { least: 0.3, most: 0.7 };

export class LinkProbe {
  private readonly waiting = new Map<number, (answered: boolean) => void>();
  private serial = 0;
  private closed = false;

  constructor(private readonly endpoint: Endpoint) {
    endpoint.bind<[serial: number]>(PORTS.ping, ([serial], from) => endpoint.send(from, PORTS.pong, serial));
    endpoint.bind<number>(PORTS.pong, (serial) => this.waiting.get(serial)?.(true));
  }

  /** Half of the quickest round trip, or null if none came back. */
  async delayTo(peer: Peer, pings: number): Promise<number | null> {
    const trips = [this.roundTrip(peer)];
    while (trips.length < pings) {
      await pause(this.endpoint.clock, PING_GAP_MS);
      trips.push(this.roundTrip(peer));
    }
    const ms = Math.min(...(await Promise.all(trips)));
    return ms < Infinity ? ms / 2 : null;
  }

  /** In Mbit/s, from how much longer a large message takes than a small one. Infinite if too high to tell. */
  async bandwidthTo(peer: Peer): Promise<number | null> {
    const delayMs = await this.delayTo(peer, REPEATS);
    if (delayMs === null) return null;
    const extraMsFor = async (bytes: number, enoughMs: number): Promise<number> => {
      let least = Infinity;
      for (let tries = 0; tries < REPEATS && least >= enoughMs; tries++) {
        least = Math.min(least, (await this.roundTrip(peer, bytes)) - 2 * delayMs);
      }
      return least;
    };
    for (const bytes of PADDINGS) {
      const extraMs = await extraMsFor(bytes, MIN_CROSSING_MS);
      if (extraMs === Infinity) return null;
      if (extraMs < MIN_CROSSING_MS) continue;
      // A link takes half as long over half the bytes. A busy process does not.
      const share = (await extraMsFor(bytes / 2, HALF.most * extraMs)) / extraMs;
      if (share > HALF.least && share < HALF.most) return bytes / extraMs / bytesPerMs(1);
      if (extraMs > MAX_CROSSING_MS) return null;
    }
    return Infinity;
  }

  close(): void {
    for (const settle of this.waiting.values()) settle(false);
    this.closed = true;
  }

  private roundTrip({ address, incarnation }: Peer, bytes = 0): Promise<number> {
    const { clock } = this.endpoint;
    const [serial, sentAt] = [++this.serial, clock.monotonic()];
    if (this.closed) return Promise.resolve(Infinity);
    return new Promise((resolve) => {
      const settle = (answered: boolean): void => {
        cancel();
        this.waiting.delete(serial);
        resolve(answered ? clock.monotonic() - sentAt : Infinity);
      };
      const cancel = clock.after(TIMEOUT_MS, () => settle(false));
      this.waiting.set(serial, settle);
      // Never compressed, which would shrink the padding to nothing.
      this.endpoint.send({ address, incarnation }, PORTS.ping, [serial, new Uint8Array(bytes)]);
    });
  }
}
