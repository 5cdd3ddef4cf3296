// A reliable, ordered stream of messages over a bus that may lose, repeat and reorder them.
//
// Nothing is sent again on a guess. The sender asks the receiver what it has, and since the question travels
// behind the data, an answer that falls short means a real loss. A slow link is thus never flooded with copies.
import { type Cancel, oncePerTurn } from '../platform/clock.js';
import { Queue } from '../platform/queue.js';
import type { Endpoint, Peer } from './endpoint.js';

/** The unit of resending. The bus splits it further where a broker needs that. */
const MAX_SEGMENT_BYTES = 256 * 2 ** 10;
const WINDOW_BYTES = { least: 8 * 2 ** 10, first: 32 * 2 ** 10, most: 4 * 2 ** 20 };
/** The window grows while answers come sooner than the first, and shrinks past the second, so heartbeats get through. */
const ANSWER_MS = { quick: 500, slow: 1_200 };
const PROBE_MS = { first: 200, most: 2_000 };

/** `serial` numbers transmissions. Without `bytes` it only asks about `seq`. */
type Segment = [seq: number, serial: number, asks: boolean, more?: boolean, bytes?: Uint8Array];
/** The receiver has everything up to `received`, and has room for what follows `credited`. */
type Answer = [received: number, credited: number, seq: number, serial: number];

export interface Outgoing {
  bytes: Uint8Array;
  /** Its loss can wait to be found by the next message. */
  casual?: boolean;
}

export class StreamSender {
  /** Sends whatever `next` gives, once the current turn is over. */
  readonly wake: () => void;
  /** The most bytes outstanding. On a slow link, it settles at about a second's worth. */
  windowBytes = WINDOW_BYTES.first;
  private readonly unconfirmed = new Queue<{ seq: number; more: boolean; bytes: Uint8Array }>();
  private readonly unbind: () => void;
  private remainder: Outgoing | undefined;
  private seq = 0;
  private serial = 0;
  private bytesInFlight = 0;
  private sinceAsking = { segments: 0, bytes: 0 };
  private question: { serial: number; at: number; windowWasFull: boolean } | undefined;
  private resentAtSerial = 0;
  private cancelProbe: Cancel | undefined;
  private probeMs = PROBE_MS.first;
  private closed = false;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly peer: Peer,
    private readonly id: string,
    /** The most segments outstanding. */
    private readonly windowSegments: number,
    /** Called when there is room, so that everything that waited meanwhile goes as one message. */
    private readonly next: () => Outgoing | undefined,
  ) {
    this.wake = oncePerTurn(endpoint.clock, () => this.fill());
    this.unbind = endpoint.bind<Answer>(`${id}<`, (answer, from) => {
      if (from.incarnation === peer.incarnation) this.onAnswer(answer);
    });
  }

  close(): void {
    this.closed = true;
    this.cancelProbe?.();
    this.unbind();
  }

  private get isFull(): boolean {
    return this.unconfirmed.length >= this.windowSegments || this.bytesInFlight >= this.windowBytes;
  }

  private fill(): void {
    while (!this.closed && !this.isFull) {
      const message = this.remainder ?? this.next();
      if (!message) return;
      const bytes = message.bytes.subarray(0, Math.min(MAX_SEGMENT_BYTES, this.windowBytes / 2));
      const more = bytes.length < message.bytes.length;
      this.remainder = more ? { bytes: message.bytes.subarray(bytes.length) } : undefined;
      this.unconfirmed.push({ seq: ++this.seq, more, bytes });
      this.bytesInFlight += bytes.length;

      const { sinceAsking } = this;
      sinceAsking.bytes += bytes.length;
      const asks =
        ++sinceAsking.segments >= this.windowSegments / 2 || sinceAsking.bytes >= this.windowBytes / 4;
      this.transmit(this.seq, asks || this.isFull, more, bytes);
      if (!message.casual || this.isFull) this.probeLater();
    }
  }

  private transmit(seq: number, asks: boolean, more?: boolean, bytes?: Uint8Array): void {
    const serial = ++this.serial;
    if (asks) {
      this.sinceAsking = { segments: 0, bytes: 0 };
      const windowWasFull = this.bytesInFlight >= this.windowBytes / 4;
      this.question ??= { serial, at: this.endpoint.clock.monotonic(), windowWasFull };
    }
    this.endpoint.send(this.peer, this.id, [seq, serial, asks, more, bytes] satisfies Segment);
  }

  private probeLater(): void {
    this.cancelProbe ??= this.endpoint.clock.after(this.probeMs, () => {
      this.cancelProbe = undefined;
      if (this.unconfirmed.length === 0) return;
      this.transmit(this.seq, true);
      this.probeMs = Math.min(PROBE_MS.most, this.probeMs * 2);
      this.probeLater();
    });
  }

  private onAnswer([received, credited, seq, serial]: Answer): void {
    this.resizeWindow(serial);
    while ((this.unconfirmed.peek()?.seq ?? Infinity) <= credited) {
      this.bytesInFlight -= this.unconfirmed.shift()!.bytes.length;
      this.probeMs = PROBE_MS.first;
    }
    // An answer to something sent before the last resend says nothing about that resend.
    if (received < seq && serial > this.resentAtSerial) {
      this.resentAtSerial = this.serial;
      for (const segment of this.unconfirmed) {
        if (segment.seq > received)
          this.transmit(segment.seq, segment.seq === this.seq, segment.more, segment.bytes);
      }
      this.probeLater();
    }
    this.fill();
  }

  private resizeWindow(answeredSerial: number): void {
    const { question } = this;
    if (!question || answeredSerial < question.serial) return;
    this.question = undefined;
    if (answeredSerial > question.serial) return;
    const ms = this.endpoint.clock.monotonic() - question.at;
    if (ms > ANSWER_MS.slow) this.windowBytes = Math.max(WINDOW_BYTES.least, this.windowBytes / 2);
    else if (ms < ANSWER_MS.quick && question.windowWasFull) {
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

  /** While paused it grants no credit, so at most one more window arrives. */
  setPaused(paused: boolean): void {
    this.paused = paused;
    if (paused || this.credited === this.received) return;
    this.credited = this.received;
    this.answer(0, 0);
  }

  private onSegment([seq, serial, asks, more, bytes]: Segment): void {
    let message: Uint8Array | undefined;
    if (bytes && seq === this.received + 1) {
      this.received = seq;
      if (!this.paused) this.credited = seq;
      this.parts.push(bytes);
      if (!more) [message, this.parts] = [this.parts.length === 1 ? bytes : Buffer.concat(this.parts), []];
    }
    if (asks || seq > this.received) this.answer(seq, serial);
    if (message) this.deliver(message);
  }

  private answer(seq: number, serial: number): void {
    this.endpoint.send(this.peer, `${this.id}<`, [
      this.received,
      this.credited,
      seq,
      serial,
    ] satisfies Answer);
  }
}
