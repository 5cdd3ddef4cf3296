// The embedded broker. It is part of intake, and keeps these rules:
// - A publish that a persistent session is owed, or that is retained, is acknowledged only when it is synced.
// - A publish that a source reads waits, unacknowledged, until that source has subscribed and there is room.
// - Nothing else waits for a source, and nobody waits for a subscriber that is away.
import { createServer } from 'node:net';
import { FreshetError } from '../../platform/errors.js';
import {
  type Credentials,
  hostInUrl,
  isLoopback,
  isSame,
  listen,
  type ListenOptions,
} from '../../platform/listening.js';
import { createAedes } from './hooks.js';
import { type Limits, Router } from './router.js';
import type { ExpectedSource } from './sources.js';
import { Valve } from './valve.js';

export interface EmbeddedBrokerOptions extends ListenOptions {
  credentials?: Credentials;
  /** Where it keeps its sessions and retained messages. */
  folder: string;
  /** Those of the first version of the topology. */
  sources?: readonly ExpectedSource[];
  limits?: Partial<Limits>;
}

export interface EmbeddedBroker {
  /** How a process on this machine reaches it. */
  url: string;
  port: number;
  /** Another version of the topology is about to start, with these sources. */
  expect(sources: readonly ExpectedSource[]): void;
  /** Looks now for sources that have subscribed. It also does so by itself while a publisher waits. */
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
  const broker = await createAedes(router, warn);
  if (credentials) {
    broker.authenticate = (_client, username = '', password = Buffer.alloc(0), answer) =>
      answer(null, isSame(password, credentials.password) && username === credentials.username);
  }

  const valves = new Set<Valve>();
  const server = createServer({ noDelay: true }, (socket) => {
    const valve = new Valve(socket);
    valves.add(valve.once('close', () => valves.delete(valve)));
    broker.handle(valve);
  });

  async function close(): Promise<void> {
    const stopped = new Promise((resolve) => server.close(resolve));
    await router.stop();
    await new Promise<void>((resolve) => broker.close(resolve));
    for (const valve of valves) valve.destroy();
    await stopped;
    await router.close();
  }

  try {
    const port = await listen(server, options, {
      name: 'the embedded broker',
      advice: `choose a port with --port, or, if your own broker is there, use --broker mqtt://${hostInUrl(host)}:${options.port}`,
    });
    server.on('error', (error) => log('warn', `the embedded broker refused a client: ${error.message}`));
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
