import { bytesPerMs, transferMs } from '../model/link.js';
import type { Clock } from '../platform/clock.js';
import { sum } from '../platform/collections.js';
import { idleMs } from '../platform/metrics/idle-time.js';
import { Queue } from '../platform/queue.js';
import { BandwidthEstimator, type Crossing, SIZEABLE_BYTES } from './bandwidth.js';
import { BaseDelay, type Trip } from './base-delay.js';

/** What a process has learnt of the path to one peer, from the frames that it sends there. */
export interface LinkEstimate {
  /** The bandwidth, if the traffic has shown one. It is absent for a path that is too fast, or too quiet, to tell. */
  mbps?: number;
  /** One way and without queueing, once a round trip has been timed. */
  delayMs?: number;
  /** The traffic of the last few seconds. On a saturated path, it is the bandwidth. */
  sentMbps: number;
  /** The path, and not the receiver, holds the sender back. */
  saturated: boolean;
}

/** What a receiver adds to each ack: its monotonic time, and a running total of its thread's idle time. */
export type Stamp = [at: number, idleMs: number];

/** A stream that carries tuples from one task to another. */
export interface Flow {
  readonly from: string;
  readonly to: string;
  /** What waits for room in the stream. */
  readonly queuedBytes: number;
}

/** A transmission that asked for an ack. */
interface Timed {
  serial: number;
  sentAt: number;
  senderIdleMs: number;
  bytes: number;
  /** All that had been sent, this included. */
  totalBytes: number;
  isPadding: boolean;
}

type Acked = Timed & Trip & { receivedAt: number; receiverIdleMs: number };

const MAX_UNACKED = 1_024;
const SMALL_BYTES = 512;
/** The least time between two pings, and between two acks that are asked for only to time a link with no known limit. */
const GAP_MS = { ping: 150, fastLink: 25 };
/** Messages that are closer together than this were sent, or queued, back to back. */
const BACK_TO_BACK_MS = 3;
/** A late message had queued unless it arrived at least this share of its lateness after the one before. */
const CLEAR_GAP_SHARE = 0.1;
/** A thread that was idle for less of the time was itself the bottleneck. */
const MIN_IDLE_SHARE = 0.1;
const QUEUE_MS = { saturated: 1_000, overdue: 400 };
const RATE_SPAN_MS = 2_000;

const wasBusy = (idleMs: number, ms: number): boolean => ms > BACK_TO_BACK_MS && idleMs < MIN_IDLE_SHARE * ms;

/**
 * Times the streams to one peer. They share one path, on which a message starts to cross when it is sent or when the
 * one before it has crossed. Acks do not wait for credit, so a full receiver does not look like a slow link.
 */
export class LinkEstimator {
  readonly flows = new Set<Flow>();
  /** Running totals, on the wire. */
  readonly sent = { bytes: 0, paddingBytes: 0 };
  /** The streams number their transmissions from this one sequence. */
  serial = 0;
  private readonly base = new BaseDelay();
  private readonly bandwidth = new BandwidthEstimator();
  private readonly unacked = new Queue<Timed>();
  private last: Acked | undefined;
  private trainStart: Crossing | undefined;
  private timedAt = -Infinity;
  private pingedAt = -Infinity;
  private delivered = { since: -Infinity, totalBytes: 0 };
  private traffic: { since: number; totalBytes: number; mbps: number };

  constructor(private readonly clock: Clock) {
    this.traffic = { since: clock.monotonic(), totalBytes: 0, mbps: 0 };
  }

  get saturated(): boolean {
    return this.bandwidth.saturated && this.unacked.length > 0;
  }

  get isLimited(): boolean {
    return this.bandwidth.mbps < Infinity;
  }

  get queuedBytes(): number {
    return sum([...this.flows], (flow) => flow.queuedBytes);
  }

  /** What waits for the link, here or on the way. */
  get backlogBytes(): number {
    return this.queuedBytes + this.sent.bytes - (this.last?.totalBytes ?? 0);
  }

  estimate(): LinkEstimate {
    const { base, sent, saturated } = this;
    const { mbps } = this.bandwidth;
    const now = this.clock.monotonic();
    const { since, totalBytes } = this.traffic;
    if (now - since >= RATE_SPAN_MS) {
      const mbps = (sent.bytes - totalBytes) / (now - since) / bytesPerMs(1);
      this.traffic = { since: now, totalBytes: sent.bytes, mbps };
    }
    return {
      mbps: mbps < Infinity ? mbps : undefined,
      delayMs: base.isKnown ? base.roundTripMs / 2 : undefined,
      sentMbps: saturated ? mbps : this.traffic.mbps,
      saturated,
    };
  }

  /**
   * The most that one flow should have outstanding. Heartbeats wait in the same queue, so it is kept short: on a
   * saturated link, and as soon as acks are overdue, which is the first sign that the link has slowed down.
   */
  get windowBytes(): number {
    const { roundTripMs } = this.base;
    if (this.saturated)
      return ((QUEUE_MS.saturated + roundTripMs) * bytesPerMs(this.bandwidth.mbps)) / this.flows.size;
    const oldest = this.unacked.peek();
    return oldest && this.clock.monotonic() - oldest.sentAt > roundTripMs + QUEUE_MS.overdue ? 0 : Infinity;
  }

  /** Whether a segment of this size is worth an ack of its own. */
  wantsTiming(bytes: number): boolean {
    if (bytes < SIZEABLE_BYTES) return false;
    return this.isLimited || this.clock.monotonic() - this.timedAt >= GAP_MS.fastLink;
  }

  /** Whether to send a ping ahead of any data, which may leave no later chance to time the empty path. */
  takeFirstPing(): boolean {
    return !this.base.isKnown && this.takePing();
  }

  onSent(bytes: number, isTimed: boolean, isPadding: boolean): void {
    const { sent, serial, clock, unacked } = this;
    sent.bytes += bytes;
    if (isPadding) sent.paddingBytes += bytes;
    if (!isTimed) return;
    const sentAt = clock.monotonic();
    if (bytes >= SIZEABLE_BYTES) this.timedAt = sentAt;
    if (unacked.length >= MAX_UNACKED) unacked.shift();
    unacked.push({ serial, sentAt, senderIdleMs: idleMs(clock), bytes, totalBytes: sent.bytes, isPadding });
  }

  /** Returns the probes to send now, as bytes of padding. A ping has none. */
  onAck(serial: number, [receivedAt, receiverIdleMs]: Stamp): number[] {
    const { unacked, base, bandwidth, last } = this;
    while ((unacked.peek()?.serial ?? Infinity) < serial) unacked.shift();
    if (unacked.peek()?.serial !== serial) return [];
    const timed = unacked.shift()!;
    const [oneWayMs, roundTripMs] = [receivedAt - timed.sentAt, this.clock.monotonic() - timed.sentAt];
    const acked = (this.last = { ...timed, oneWayMs, roundTripMs, receivedAt, receiverIdleMs });

    if (!last || base.excessMs(acked) < 0 || this.metNoQueue(acked, last)) base.add(acked);
    if (last) this.measure(acked, last);
    if (acked.isPadding) return [];
    const train =
      acked.totalBytes - (last?.totalBytes ?? 0) > SMALL_BYTES ? bandwidth.takeTrain(this.sent.bytes) : [];
    return train.length === 0 && acked.bytes >= SIZEABLE_BYTES && this.takePing() ? [0] : train;
  }

  private takePing(): boolean {
    const now = this.clock.monotonic();
    if (now - this.pingedAt < GAP_MS.ping) return false;
    this.pingedAt = now;
    return true;
  }

  /** A small message that had queued would have arrived right behind the one before. */
  private metNoQueue(acked: Acked, last: Acked): boolean {
    const crossingMs = transferMs(acked.totalBytes - last.totalBytes, this.bandwidth.mbps);
    const gapMs = acked.receivedAt - last.receivedAt;
    const closeMs = BACK_TO_BACK_MS + 2 * crossingMs + CLEAR_GAP_SHARE * this.base.excessMs(acked);
    const wasClear = acked.sentAt >= last.sentAt + last.roundTripMs || gapMs > closeMs;
    return acked.bytes <= SMALL_BYTES && wasClear && this.queuedBytes === 0;
  }

  private measure(acked: Acked, last: Acked): void {
    const { base, bandwidth, trainStart } = this;
    const waitMs = base.excessMs(acked);
    const freeAt = last.sentAt + base.excessMs(last);
    const wasQueued = acked.sentAt < freeAt;
    const crossing = wasQueued
      ? { bytes: acked.totalBytes - last.totalBytes, ms: acked.sentAt + waitMs - freeAt }
      : { bytes: acked.bytes, ms: waitMs };
    const isOfThreads =
      wasBusy(idleMs(this.clock) - acked.senderIdleMs, acked.roundTripMs) ||
      wasBusy(acked.receiverIdleMs - last.receiverIdleMs, acked.receivedAt - last.receivedAt);

    this.trainStart = acked.isPadding && !trainStart ? crossing : undefined;
    if (acked.isPadding && trainStart) bandwidth.addTrain(trainStart, crossing);
    if (!wasQueued || isOfThreads) bandwidth.endQueue();
    if (acked.isPadding || isOfThreads) return;
    if (wasQueued) bandwidth.addQueued(crossing, waitMs);
    if (acked.bytes >= SIZEABLE_BYTES)
      bandwidth.addLarge(
        crossing,
        acked.sentAt - last.sentAt < BACK_TO_BACK_MS && last.bytes >= SIZEABLE_BYTES,
      );
    this.measureThroughput(acked);
  }

  /** Only for small messages without a queue, of which nothing else tells that the link has got faster. */
  private measureThroughput({ receivedAt, totalBytes, bytes }: Acked): void {
    const { bandwidth, delivered } = this;
    const ms = receivedAt - delivered.since;
    if (!bandwidth.saturated && bytes < SIZEABLE_BYTES) {
      if (ms < RATE_SPAN_MS) return;
      bandwidth.addThroughput({ bytes: totalBytes - delivered.totalBytes, ms });
    }
    this.delivered = { since: receivedAt, totalBytes };
  }
}
