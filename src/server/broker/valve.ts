import type { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { systemClock } from '../../platform/clock.js';
import { joined, packetSizeGuard } from '../../transport/mqtt/packets.js';

const MAX_PACKET_BYTES = 32 * 2 ** 20;
const GOODBYE_MS = 1_000;

/** The stream that aedes is given for a socket. With it the broker can stop reading, and hang up without a reset. */
export class Valve extends Duplex {
  private shut = false;
  private wanted = true;

  constructor(readonly socket: Socket) {
    super();
    const fits = packetSizeGuard(MAX_PACKET_BYTES);
    socket.on('data', (chunk: Buffer) => {
      if (this.destroyed) return;
      if (!fits(chunk)) return void socket.destroy();
      this.wanted = this.push(chunk);
      this.regulate();
    });
    socket.on('end', () => this.push(null));
    // The socket closes next.
    socket.on('error', () => {});
    socket.on('close', () => socket.readableEnded || this.destroy());
  }

  setShut(shut: boolean): void {
    if (shut === this.shut) return;
    this.shut = shut;
    this.regulate();
  }

  override _read(): void {
    this.wanted = true;
    this.regulate();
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
        systemClock.after(GOODBYE_MS, () => socket.destroy()),
      );
      socket.end().resume();
    }
    done(error);
  }

  private regulate(): void {
    if (this.destroyed || (this.wanted && !this.shut)) this.socket.resume();
    else this.socket.pause();
  }
}
