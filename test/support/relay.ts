// Passes connections on, to delay them, to count their bytes, or to cross into a network namespace.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onCleanup } from './cleanup.js';

export type Address = { port: number; host: string } | { path: string };

export const loopback = (port: number): Address => ({ host: '127.0.0.1', port });

export interface Relay {
  /** Bytes so far, towards the target and back, and the reads that they came in. */
  readonly traffic: { up: number; down: number; packets: number };
  /** Where the relay listens, if on TCP. */
  readonly port: number;
}

/** `delayMs` applies to each direction. */
export async function startRelay(from: Address, to: Address, delayMs = 0): Promise<Relay> {
  const traffic = { up: 0, down: 0, packets: 0 };
  const sockets = new Set<Socket>();
  const later = (action: () => unknown): unknown => (delayMs > 0 ? setTimeout(action, delayMs) : action());

  function carry(source: Socket, target: Socket, direction: 'up' | 'down'): void {
    sockets.add(source.setNoDelay(true));
    source.on('error', () => {});
    source.on('data', (bytes: Buffer) => {
      traffic[direction] += bytes.length;
      traffic.packets++;
      later(() => target.write(bytes));
    });
    source.on('close', () => {
      sockets.delete(source);
      later(() => target.destroySoon());
    });
  }

  const server = createServer((near) => {
    const far = connect(to);
    carry(near, far, 'up');
    carry(far, near, 'down');
  });
  await once(server.listen(from), 'listening');
  onCleanup(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { traffic, port: (server.address() as AddressInfo).port };
}
