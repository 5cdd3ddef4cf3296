// The embedded MQTT 3.1.1 broker. aedes speaks the protocol (aedes.ts), and `Router` stores and delivers messages.
//
// On disk, each persistent session has a folder with its subscriptions and a log of its queue, and the retained
// messages have one more log.
//
// Invariants:
// - A publish that is queued for a persistent session, or that is retained, is acknowledged only once it is synced.
//   Delivery does not wait for the sync. A client's publishes are acknowledged in the order in which they arrived.
// - A publish that a source reads is held, unacknowledged, until the source has subscribed and there is room for it.
//   Other clients carry on.
// - No limit ends a source's session. Any other session is ended, with a warning, rather than hold up publishers.
import { createServer } from 'node:net';
import { FreshetError } from '../../platform/errors.js';
import {
  type Credentials,
  hostInUrl,
  isLoopback,
  listen,
  type ListenOptions,
} from '../../platform/listening.js';
import { createAedes } from './aedes.js';
import { type Limits, Router } from './router.js';
import type { ExpectedSource } from './sources.js';
import { PausableStream } from './pausable-stream.js';

export interface EmbeddedBrokerOptions extends ListenOptions {
  credentials?: Credentials;
  /** Where the broker keeps its sessions and retained messages. */
  folder: string;
  /** The sources of the first version of the topology. */
  sources?: readonly ExpectedSource[];
  limits?: Partial<Limits>;
}

export interface EmbeddedBroker {
  /** The URL for a process on this machine. */
  url: string;
  port: number;
  /** Announces the sources of a version of the topology that is about to start. */
  expect(sources: readonly ExpectedSource[]): void;
  /** Checks now which sources have subscribed. The broker also checks by itself while a publisher waits. */
  checkSources(): void;
  /** Why publishers are waiting, if any is. */
  holdUp: () => string | undefined;
  close(): Promise<void>;
}

/** Starts an MQTT 3.1.1 broker in this process. */
export async function startEmbeddedBroker(options: EmbeddedBrokerOptions): Promise<EmbeddedBroker> {
  const { host, credentials, log } = options;
  if (!isLoopback(host) && !credentials?.password) {
    throw new FreshetError(
      `the embedded broker listens on ${host} only with a login: ` +
        'set FRESHET_BROKER_USERNAME and FRESHET_BROKER_PASSWORD',
    );
  }

  const warn = (message: string): void => log('warn', message);
  const router = new Router(options.folder, options.limits ?? {}, warn);
  router.expect(options.sources ?? []);
  const broker = await createAedes(router, credentials, warn);

  const streams = new Set<PausableStream>();
  const server = createServer({ noDelay: true }, (socket) => {
    const stream = new PausableStream(socket);
    streams.add(stream.once('close', () => streams.delete(stream)));
    broker.handle(stream);
  });

  async function close(): Promise<void> {
    const stopped = new Promise((resolve) => server.close(resolve));
    await router.stop();
    await new Promise<void>((resolve) => broker.close(resolve));
    for (const stream of streams) stream.destroy();
    await stopped;
    await router.close();
  }

  try {
    const port = await listen(server, options, {
      name: 'the embedded broker',
      advice: `choose a port with --port, or, if your own broker is there, use --broker mqtt://${hostInUrl(host)}:${options.port}`,
    });
    server.on('error', (error) => warn(`the embedded broker refused a client: ${error.message}`));
    return {
      url: `mqtt://${hostInUrl(host)}:${port}`,
      port,
      expect: (sources) => router.expect(sources),
      checkSources: () => router.checkSources(),
      holdUp: () => router.holdUp,
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}
