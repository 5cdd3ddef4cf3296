import { createServer, type Socket } from 'node:net';
import { FreshetError } from '../../platform/errors.js';
import {
  type Credentials,
  hostInUrl,
  isLoopback,
  isSame,
  listen,
  type ListenOptions,
} from '../../platform/listening.js';
import { takeOverDelivery } from './embedded-delivery.js';
import { packetSizeGuard } from './packets.js';

const EMBEDDED_MAX_PACKET_BYTES = 32 * 2 ** 20;

export interface EmbeddedBrokerOptions extends ListenOptions {
  credentials?: Credentials;
}

export interface EmbeddedBroker {
  /** How a process on this machine reaches it. */
  url: string;
  port: number;
  close(): Promise<void>;
}

/** Starts an MQTT 3.1.1 broker in this process. Its sessions and retained messages die with it. */
export async function startEmbeddedBroker(options: EmbeddedBrokerOptions): Promise<EmbeddedBroker> {
  const { host, credentials, log } = options;
  if (!isLoopback(host) && !credentials?.password) {
    throw new FreshetError(
      `the embedded broker listens on ${host} only with a login: ` +
        'set FRESHET_BROKER_USERNAME and FRESHET_BROKER_PASSWORD',
    );
  }

  const { Aedes } = await import('aedes');
  // Sessions hold publishers back one by one, so aedes needs no shared limit, which one subscriber could use up.
  const broker = await Aedes.createBroker({ concurrency: 0 });
  takeOverDelivery(broker, log);
  if (credentials) {
    broker.authenticate = (_client, username = '', password = Buffer.alloc(0), answer) =>
      answer(null, isSame(password, credentials.password) && username === credentials.username);
  }

  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
    broker.handle(socket);
    const fits = packetSizeGuard(EMBEDDED_MAX_PACKET_BYTES);
    socket.on('data', (chunk: Buffer) => fits(chunk) || socket.destroy());
  });

  async function close(): Promise<void> {
    const stopped = new Promise((resolve) => server.close(resolve));
    await new Promise<void>((resolve) => broker.close(resolve));
    for (const socket of sockets) socket.destroy();
    await stopped;
  }

  try {
    const port = await listen(server, options, {
      name: 'the embedded broker',
      advice: `choose a port with --port, or, if your own broker is there, use --broker mqtt://${hostInUrl(host)}:${options.port}`,
    });
    server.on('error', (error) => log('warn', `the embedded broker refused a client: ${error.message}`));
    return { url: `mqtt://${hostInUrl(host)}:${port}`, port, close };
  } catch (error) {
    await close();
    throw error;
  }
}
