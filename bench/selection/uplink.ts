// The shaped links of the paper's experiment. A frame goes behind its length, and the far end answers it with one byte.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { sum } from '../../src/platform/collections.js';
import { onCleanup } from '../../test/support/cleanup.js';
import { startShapedLink } from './shaped-link.js';

const LENGTH_BYTES = 4;

export interface Uplink {
  mbps: number;
  /** One for each link. */
  ports: number[];
}

function answerFrames(socket: Socket): void {
  let length: number | undefined;
  socket.on('error', () => {});
  socket.on('readable', () => {
    for (let bytes; (bytes = socket.read(length ?? LENGTH_BYTES) as Buffer | null);) {
      if (length !== undefined) socket.write('.');
      length = length === undefined ? bytes.readUInt32BE() : undefined;
    }
  });
}

export async function startUplink(links: number, mbps: number): Promise<Uplink> {
  const server = createServer({ noDelay: true }, answerFrames);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => server.close());
  const { port } = server.address() as AddressInfo;
  const shaped = await Promise.all(Array.from({ length: links }, () => startShapedLink(port, mbps)));
  return { mbps, ports: shaped.map((link) => link.port) };
}

export class UplinkSender {
  private readonly links: { socket: Socket; waiting: { bytes: number; onDelivered(): void }[] }[];

  constructor(ports: number[]) {
    this.links = ports.map((port) => ({
      socket: connect({ port, host: '127.0.0.1', noDelay: true }),
      waiting: [],
    }));
    for (const { socket, waiting } of this.links)
      socket.on('data', (answers) =>
        waiting.splice(0, answers.length).forEach((frame) => frame.onDelivered()),
      );
  }

  /** Sends over the link that has the least waiting. */
  send(frame: Uint8Array, onDelivered: () => void): void {
    const waitingBytes = this.links.map(({ waiting }) => sum(waiting, ({ bytes }) => bytes));
    const link = this.links[waitingBytes.indexOf(Math.min(...waitingBytes))];
    if (!link) return onDelivered();
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUInt32BE(frame.length);
    link.waiting.push({ bytes: frame.length, onDelivered });
    link.socket.write(Buffer.concat([length, frame]));
  }

  close(): void {
    for (const { socket } of this.links) socket.destroy();
  }
}
