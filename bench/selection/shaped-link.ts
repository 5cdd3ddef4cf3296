// A slow link that Freshet is not told about: a TCP relay on loopback, whose connections share one queue.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { bytesPerMs } from '../../src/model/link.js';
import { Queue } from '../../src/platform/queue.js';
import { onCleanup } from '../../test/support/cleanup.js';

const PACKET_BYTES = 1_460;

export interface ShapedLink {
  readonly port: number;
  /** Towards the target. A change also applies to what is already queued. The way back has no limit. */
  mbps: number;
}

/** `delayMs` applies to each direction. */
export async function startShapedLink(targetPort: number, mbps: number, delayMs = 0): Promise<ShapedLink> {
  const link = { port: 0, mbps };
  const sockets = new Set<Socket>();
  const queue = new Queue<{ to: Socket; packet: Buffer }>();
  let freeAt = 0;
  let timer: NodeJS.Timeout | undefined;

  function deliver(to: Socket, bytes: Buffer): void {
    if (delayMs > 0) setTimeout(() => to.write(bytes), delayMs);
    else to.write(bytes);
  }

  function release(): void {
    const due = new Map<Socket, Buffer[]>();
    timer = undefined;
    for (let next; !timer && (next = queue.peek());) {
      const sentAt = freeAt + next.packet.length / bytesPerMs(link.mbps);
      if (sentAt > performance.now()) timer = setTimeout(release, sentAt - performance.now());
      else {
        freeAt = sentAt;
        due.set(next.to, [...(due.get(next.to) ?? []), queue.shift()!.packet]);
      }
    }
    for (const [to, packets] of due) deliver(to, Buffer.concat(packets));
  }

  function enqueue(to: Socket, bytes: Buffer): void {
    for (let at = 0; at < bytes.length; at += PACKET_BYTES)
      queue.push({ to, packet: bytes.subarray(at, at + PACKET_BYTES) });
    if (timer) return;
    freeAt = performance.now();
    release();
  }

  const server = createServer((near) => {
    const far = connect(targetPort, '127.0.0.1');
    near.on('data', (bytes: Buffer) => enqueue(far, bytes)).on('close', () => far.destroy());
    far.on('data', (bytes: Buffer) => deliver(near, bytes)).on('close', () => near.destroy());
    for (const socket of [near, far]) sockets.add(socket.setNoDelay(true).on('error', () => {}));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => {
    clearTimeout(timer);
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return Object.assign(link, { port: (server.address() as AddressInfo).port });
}
