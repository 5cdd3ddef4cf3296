import type { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { systemClock } from '../../platform/clock.js';
import { joined, packetSizeGuard } from '../../transport/mqtt/packets.js';

const MAX_PACKET_BYTES = 32 * 2 ** 20;
const LINGER_MS = 1_000;

/** Wraps a socket for aedes, so that the broker can stop reading, cap packets, and close without a TCP reset. */
export class PausableStream extends Duplex {
  private paused = false;
  /** Whether aedes is ready for more input. */
  private wanted = true;

  constructor(readonly socket: Socket) {
    super();
    const fits = packetSizeGuard(MAX_PACKET_BYTES);
    socket.on('data', (chunk: Buffer) => {
      if (this.destroyed) return;
      if (!fits(chunk)) return void socket.destroy();
      this.wanted = this.push(chunk);
      this.updateFlow();
    });
    socket.on('end', () => this.push(null));
    // The 'close' event follows every error.
    socket.on('error', () => {});
    socket.on('close', () => socket.readableEnded || this.destroy());
  }

  setPaused(paused: boolean): void {
    if (paused === this.paused) return;
    this.paused = paused;
    this.updateFlow();
  }

  override _read(): void {
    this.wanted = true;
    this.updateFlow();
  }

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    if (!this.socket.writable) return done();
    this.socket.write(joined(chunks.map(({ chunk }) => chunk)), () => done());
  }

  /** Closing a socket that has unread input resets it, and the client may then lose the last acknowledgements. */
  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    const { socket } = this;
    if (!socket.destroyed) {
      socket.once(
        'close',
        systemClock.after(LINGER_MS, () => socket.destroy()),
      );
      socket.end().resume();
    }
    done(error);
  }

  private updateFlow(): void {
    if (this.destroyed || (this.wanted && !this.paused)) this.socket.resume();
    else this.socket.pause();
  }
}
