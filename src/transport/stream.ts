// A reliable, ordered stream of messages over a bus that may lose, repeat and reorder them. Links between tasks and
// calls between processes both run on such streams.
//
// A message is cut into numbered segments, and the receiver acknowledges when a segment asks it to or shows a gap.
// The invariants:
// - Each message is delivered once, whole and in order. The receiver takes only the next segment, and drops the rest.
// - A stream joins two incarnations, and ignores any other. It does not outlive either process.
// - The sender keeps each segment until the receiver has granted credit for it, and has at most one window outstanding.
//   A paused receiver grants no credit, which is how backpressure crosses the network.
// - Nothing is resent on a timer. The sender polls instead, and since a poll travels behind the data, an
//   acknowledgement that falls short means a real loss. A slow link is thus never flooded with copies.
import { type Cancel, oncePerTurn } from '../platform/clock.js';
import { idleMs } from '../platform/metrics/idle-time.js';
import { Queue } from '../platform/queue.js';
import type { Endpoint, Peer } from './endpoint.js';
import type { LinkEstimator, Stamp } from './link-estimator.js';

/** A segment is the unit of resending. The bus splits it further where a broker needs that. */
const MAX_SEGMENT_BYTES = 256 * 2 ** 10;
/** On a link with a known limit, segments are about this small, so that acks soon show if it slows down. */
const TIMED_SEGMENT_BYTES = 16 * 2 ** 10;
const WINDOW_BYTES = { least: 8 * 2 ** 10, first: 32 * 2 ** 10, most: 4 * 2 ** 20 };
/** The window grows while round trips are quick, and shrinks once they are slow, so that heartbeats get through. Distance does not count. */
const ROUND_TRIP_MS = { quick: 500, slow: 1_200 };
const POLL_MS = { first: 200, most: 2_000 };

/** `serial` numbers transmissions. `more` says that the message continues. Without `bytes`, this is a poll, which may be padded. */
type Segment = [
  seq: number,
  serial: number,
  wantsAck: boolean,
  more?: boolean,
  bytes?: Uint8Array,
  padding?: Uint8Array,
];
/** The receiver has everything up to `received`, and has granted credit up to `credited`. The rest echoes a segment, and times it. */
type Ack = [received: number, credited: number, seq: number, serial: number, ...Stamp];

export interface Outgoing {
  bytes: Uint8Array;
  /** No poll follows this message, so its loss is found only by the next message. */
  skipsPoll?: boolean;
  /** The sender needs credit for this message soon. */
  wantsAck?: boolean;
}

export class StreamSender {
  /** Sends whatever `next` gives, once the current turn is over. */
  readonly wake: () => void;
  /** The most bytes outstanding. On a slow link, it settles at about a second's worth. */
  private windowBytes = WINDOW_BYTES.first;
  private readonly outstanding = new Queue<{ seq: number; more: boolean; bytes: Uint8Array }>();
  private readonly unbind: () => void;
  private remainder: Outgoing | undefined;
  private seq = 0;
  private serial = 0;
  private bytesInFlight = 0;
  private sinceAckRequest = { segments: 0, bytes: 0 };
  /** The request for an ack whose round trip is being measured. */
  private timedRequest: { serial: number; at: number; windowWasFull: boolean } | undefined;
  private resentAtSerial = 0;
  private cancelPoll: Cancel | undefined;
  private pollMs = POLL_MS.first;
  private closed = false;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly peer: Peer,
    private readonly id: string,
    /** The most segments outstanding. */
    private readonly windowSegments: number,
    /** Called when there is room, so that everything that waited meanwhile goes as one message. */
    private readonly next: () => Outgoing | undefined,
    /** Learns the path from this stream's acks. */
    private readonly link?: LinkEstimator,
    /** Called with the number of further messages that have credit. */
    private readonly onCredit?: (messages: number) => void,
  ) {
    this.wake = oncePerTurn(endpoint.clock, () => this.fill());
    this.unbind = endpoint.bind<Ack>(`${id}<`, (ack, from) => {
      if (from.incarnation === peer.incarnation) this.onAck(ack);
    });
    if (link?.takeFirstPing()) this.probe(0);
  }

  /** The rest of a message that has begun to leave. */
  get unsentBytes(): number {
    return this.remainder?.bytes.length ?? 0;
  }

  /** Of the path without queueing, or 0 if that is not known. */
  get roundTripMs(): number {
    return 2 * (this.link?.estimate().delayMs ?? 0);
  }

  close(): void {
    this.closed = true;
    this.cancelPoll?.();
    this.unbind();
  }

  private get isFull(): boolean {
    if (this.outstanding.length >= this.windowSegments || this.bytesInFlight >= this.windowBytes) return true;
    return (
      this.bytesInFlight >= WINDOW_BYTES.least && this.bytesInFlight >= (this.link?.windowBytes ?? Infinity)
    );
  }

  private get segmentBytes(): number {
    const { windowBytes, windowSegments, link } = this;
    const timed = link?.isLimited ? Math.max(TIMED_SEGMENT_BYTES, windowBytes / windowSegments) : Infinity;
    return Math.min(MAX_SEGMENT_BYTES, windowBytes / 2, timed);
  }

  private fill(): void {
    while (!this.closed && !this.isFull) {
      const message = this.remainder ?? this.next();
      if (!message) return;
      if (this.seq === 0 && this.link?.takeFirstPing()) this.probe(0);
      const bytes = message.bytes.subarray(0, this.segmentBytes);
      const more = bytes.length < message.bytes.length;
      this.remainder = more ? { ...message, bytes: message.bytes.subarray(bytes.length) } : undefined;
      this.outstanding.push({ seq: ++this.seq, more, bytes });
      this.bytesInFlight += bytes.length;

      const { sinceAckRequest } = this;
      sinceAckRequest.bytes += bytes.length;
      const wantsAck =
        ++sinceAckRequest.segments >= this.windowSegments / 2 ||
        sinceAckRequest.bytes >= this.windowBytes / 4 ||
        (!more && !!message.wantsAck) ||
        // This spares the poll that would follow a lone message.
        (!message.skipsPoll && this.endpoint.savesBytesTo(this.peer)) ||
        !!this.link?.wantsTiming(bytes.length);
      this.transmit(this.seq, wantsAck || this.isFull, more, bytes);
      if (!message.skipsPoll || this.isFull) this.pollLater();
    }
  }

  private transmit(seq: number, wantsAck: boolean, more?: boolean, bytes?: Uint8Array): void {
    const serial = this.nextSerial();
    if (wantsAck) {
      this.sinceAckRequest = { segments: 0, bytes: 0 };
      const windowWasFull = this.bytesInFlight >= this.windowBytes / 4;
      this.timedRequest ??= { serial, at: this.endpoint.clock.monotonic(), windowWasFull };
    }
    const size = this.endpoint.sendCounted(this.peer, this.id, [
      seq,
      serial,
      wantsAck,
      more,
      bytes,
    ] satisfies Segment);
    this.link?.onSent(size, wantsAck, false);
  }

  /** A poll for the link's estimator. It is never compressed, which would shrink the padding to nothing. */
  private probe(paddingBytes: number): void {
    const poll: Segment = [this.seq, this.nextSerial(), true, false, undefined, new Uint8Array(paddingBytes)];
    const size = this.endpoint.sendCounted({ ...this.peer, compress: false }, this.id, poll);
    this.link?.onSent(size, true, paddingBytes > 0);
  }

  private nextSerial(): number {
    return (this.serial = this.link ? ++this.link.serial : this.serial + 1);
  }

  private pollLater(): void {
    this.cancelPoll ??= this.endpoint.clock.after(this.pollMs, () => {
      this.cancelPoll = undefined;
      if (this.outstanding.length === 0) return;
      this.transmit(this.seq, true);
      this.pollMs = Math.min(POLL_MS.most, this.pollMs * 2);
      this.pollLater();
    });
  }

  private onAck([received, credited, seq, serial, ...stamp]: Ack): void {
    for (const paddingBytes of this.link?.onAck(serial, stamp) ?? []) this.probe(paddingBytes);
    this.resizeWindow(serial);
    let messages = 0;
    while ((this.outstanding.peek()?.seq ?? Infinity) <= credited) {
      const { bytes, more } = this.outstanding.shift()!;
      this.bytesInFlight -= bytes.length;
      this.pollMs = POLL_MS.first;
      if (!more) messages++;
    }
    if (messages > 0) this.onCredit?.(messages);
    // An ack of something sent before the last resend says nothing about that resend.
    if (received < seq && serial > this.resentAtSerial) {
      this.resentAtSerial = this.serial;
      for (const segment of this.outstanding) {
        if (segment.seq > received)
          this.transmit(segment.seq, segment.seq === this.seq, segment.more, segment.bytes);
      }
      this.pollLater();
    }
    this.fill();
  }

  private resizeWindow(ackedSerial: number): void {
    const { timedRequest } = this;
    if (!timedRequest || ackedSerial < timedRequest.serial) return;
    this.timedRequest = undefined;
    if (ackedSerial > timedRequest.serial) return;
    const ms = this.endpoint.clock.monotonic() - timedRequest.at - this.roundTripMs;
    if (ms > ROUND_TRIP_MS.slow) this.windowBytes = Math.max(WINDOW_BYTES.least, this.windowBytes / 2);
    else if (ms < ROUND_TRIP_MS.quick && timedRequest.windowWasFull) {
      this.windowBytes = Math.min(WINDOW_BYTES.most, this.windowBytes * 2);
    }
  }
}

export class StreamReceiver {
  readonly close: () => void;
  private parts: Uint8Array[] = [];
  private received = 0;
  private credited = 0;
  private paused = false;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly peer: Peer,
    private readonly id: string,
    private readonly deliver: (message: Uint8Array) => void,
  ) {
    this.close = endpoint.bind<Segment>(id, (segment, from) => {
      if (from.incarnation === peer.incarnation) this.onSegment(segment);
    });
  }

  /** A paused receiver grants no credit, so at most one more window arrives. */
  setPaused(paused: boolean): void {
    this.paused = paused;
    if (paused || this.credited === this.received) return;
    this.credited = this.received;
    this.sendAck(0, 0);
  }

  private onSegment([seq, serial, wantsAck, more, bytes]: Segment): void {
    let message: Uint8Array | undefined;
    if (bytes && seq === this.received + 1) {
      this.received = seq;
      if (!this.paused) this.credited = seq;
      this.parts.push(bytes);
      if (!more) [message, this.parts] = [this.parts.length === 1 ? bytes : Buffer.concat(this.parts), []];
    }
    if (wantsAck || seq > this.received) this.sendAck(seq, serial);
    if (message) this.deliver(message);
  }

  private sendAck(seq: number, serial: number): void {
    const { clock } = this.endpoint;
    const ack: Ack = [this.received, this.credited, seq, serial, clock.monotonic(), idleMs(clock)];
    this.endpoint.send(this.peer, `${this.id}<`, ack);
  }
}
