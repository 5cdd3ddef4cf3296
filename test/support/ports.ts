import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer()
      .once('error', () => resolve(false))
      .listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}

/** Each vitest worker draws from a range of its own, so no other test can take a port between its choice and its use. */
const RANGES = { first: 10_100, size: 1_300, count: 16 };
const lowest = RANGES.first + RANGES.size * (Number(process.env.VITEST_POOL_ID ?? 0) % RANGES.count);

const handedOut = new Set<number>();

/** A loopback port below the ephemeral range, so that no outgoing connection takes it while a server restarts. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(lowest, lowest + RANGES.size);
    if (handedOut.has(port) || !(await canListen(port))) continue;
    handedOut.add(port);
    return port;
  }
}
