import type { mqtt, SourceContext } from 'freshet';
import { AckWindow } from './ack-window.js';

interface Batch {
  /** Resolves when its messages are safe. */
  safe: Promise<unknown> | undefined;
  packetIds: number[];
  /** The log's position after its last message. */
  position: number;
}

/** Acknowledges one connection's messages in order, each once it is safe, and finds out when the broker has heard. */
export class Acknowledger {
  private readonly window = new AckWindow(() => this.hurry());
  /** The newest batch, until it is sent. */
  private batch: Batch | undefined;
  private hurried: Batch | undefined;
  private sent: Promise<void> = Promise.resolve();
  /** Packet ids that are ready, for one write to the socket. */
  private ready: number[] = [];
  private readyPosition: number;

  /** `onConfirmed` is told the position up to which the broker has its acknowledgements. */
  constructor(
    private readonly session: mqtt.Session,
    private readonly log: Pick<SourceContext<unknown>, 'flush' | 'position'>,
    private readonly onConfirmed: (position: number) => void,
  ) {
    this.readyPosition = log.position;
  }

  /** Without `safe`, nothing of the packet needs keeping, and it only waits for its turn. */
  acknowledge(packetId: number, safe?: Promise<unknown>): void {
    if (packetId === 0) return;
    if (!this.batch || (safe && safe !== this.batch.safe)) this.batch = this.beginBatch(safe);
    this.batch.packetIds.push(packetId);
    this.batch.position = this.log.position;
    this.window.onMessage();
  }

  /** Resolves when the broker has every acknowledgement, or the connection has ended. */
  async finish(): Promise<void> {
    await Promise.all([this.log.flush(), this.sent]);
    this.readyPosition = this.log.position;
    await this.send();
  }

  /** Acknowledges what has come so far, without delay. Says whether the broker has heard. */
  async catchUp(): Promise<boolean> {
    await Promise.all([this.log.flush(), this.sent]);
    return this.send();
  }

  private beginBatch(safe: Batch['safe']): Batch {
    const batch: Batch = { safe, packetIds: [], position: 0 };
    this.sent = Promise.all([this.sent, safe]).then(() => {
      if (this.batch === batch) this.batch = undefined;
      if (this.ready.length === 0) setImmediate(() => void this.send());
      for (const id of batch.packetIds) this.ready.push(id);
      this.readyPosition = batch.position;
    });
    return batch;
  }

  private hurry(): void {
    if (this.hurried !== this.batch) void this.log.flush();
    this.hurried = this.batch;
  }

  private async send(): Promise<boolean> {
    const { ready, readyPosition } = this;
    this.ready = [];
    this.session.acknowledge(ready);
    this.window.onAcknowledged(ready.length);
    const isHeard = await this.session.roundTrip();
    if (isHeard) this.onConfirmed(readyPosition);
    return isHeard;
  }
}
