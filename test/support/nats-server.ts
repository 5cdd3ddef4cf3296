import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { findProgram, freePort } from './basics.js';
import { runServer, serverDir } from './server-process.js';

/** Starts one NATS server on loopback, which ends with the current test. `config` is more lines for its file. */
export async function natsServer(config = []) {
  const [dir, port] = [serverDir('nats'), await freePort()];
  const own = ['server_name: one', 'listen: "127.0.0.1:-1"', `jetstream { store_dir: "${dir}" }`];
  writeFileSync(
    join(dir, 'nats.conf'),
    [...own, `mqtt { listen: "127.0.0.1:${port}", ack_wait: "2s" }`, ...config].join('\n'),
  );
  const isReady = () =>
    new Promise((resolve) => {
      const socket = connect(port, '127.0.0.1', () => resolve(!!socket.destroy()));
      socket.on('error', () => resolve(false));
    });
  const server = await runServer({
    program: findProgram('nats-server'),
    args: ['-c', 'nats.conf'],
    dir,
    isReady,
  });
  onTestFinished(() => server.close());
  return { ...server, url: `mqtt://127.0.0.1:${port}` };
}
