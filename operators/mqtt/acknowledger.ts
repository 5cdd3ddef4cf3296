import type { mqtt, SourceContext } from 'freshet';
import { AckWindow } from './ack-window.js';

interface AckBatch {
  /** Resolves when the batch's messages are synced. */
  durable: Promise<unknown> | undefined;
  packetIds: number[];
  /** The log's position after its last message. */
  position: number;
}

/**
 * Acknowledges one connection's messages in order, each once it is synced. A PINGRESP then confirms that the broker has
 * read the acknowledgements.
 */
export class Acknowledger {
  readonly window = new AckWindow(() => this.syncNow());
  /** The newest batch, until it is sent. */
  private batch: AckBatch | undefined;
  private flushedBatch: AckBatch | undefined;
  private sent: Promise<void> = Promise.resolve();
  /** Packet ids that are ready, for one write to the socket. */
  private ready: number[] = [];
  private readyPosition: number;

  /** `onConfirmed` gets the log position up to which the broker has read the acknowledgements, and the newest of them. */
  constructor(
    private readonly session: mqtt.Session,
    private readonly log: Pick<SourceContext<unknown>, 'flush' | 'position'>,
    private readonly onConfirmed: (position: number, packetIds: readonly number[]) => void,
  ) {
    this.readyPosition = log.position;
  }

  /** Without `durable`, nothing was stored for the packet, and it waits only for the acknowledgements before it. */
  acknowledge(packetId: number, durable?: Promise<unknown>): void {
    if (packetId === 0) return;
    if (!this.batch || (durable && durable !== this.batch.durable)) this.batch = this.beginBatch(durable);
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

  /** Acknowledges all that has arrived, without delay. Resolves to whether the broker has confirmed that. */
  async catchUp(): Promise<boolean> {
    await Promise.all([this.log.flush(), this.sent]);
    return this.send();
  }

  private beginBatch(durable: AckBatch['durable']): AckBatch {
    const batch: AckBatch = { durable, packetIds: [], position: 0 };
    this.sent = Promise.all([this.sent, durable]).then(() => {
      if (this.batch === batch) this.batch = undefined;
      if (this.ready.length === 0) setImmediate(() => void this.send());
      for (const id of batch.packetIds) this.ready.push(id);
      this.readyPosition = batch.position;
    });
    return batch;
  }

  private syncNow(): void {
    if (this.flushedBatch !== this.batch) void this.log.flush();
    this.flushedBatch = this.batch;
  }

  private async send(): Promise<boolean> {
    const { ready, readyPosition } = this;
    this.ready = [];
    this.session.acknowledge(ready);
    this.window.onAcknowledged(ready.length);
    const isConfirmed = await this.session.roundTrip();
    if (isConfirmed) this.onConfirmed(readyPosition, ready);
    return isConfirmed;
  }
}
