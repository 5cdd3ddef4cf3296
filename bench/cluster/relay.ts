// Passes connections on, to delay them, to count their bytes, or to cross into a network namespace.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';

export type Place = { port: number; host: string } | { path: string };

export interface Relay {
  /** Bytes so far, towards the target and back, and the reads that they came in. */
  readonly traffic: { up: number; down: number; packets: number };
  close(): void;
}

/** `delayMs` applies to each direction. */
export async function startRelay(from: Place, to: Place, delayMs = 0): Promise<Relay> {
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
  return {
    traffic,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
