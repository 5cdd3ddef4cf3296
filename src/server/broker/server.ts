// The embedded MQTT 3.1.1 broker. aedes speaks the protocol (aedes.ts), and `Router` stores and delivers messages.
//
// On disk, each persistent session has a folder with its subscriptions and a log of its queue, and the retained
// messages have one more log.
//
// Invariants:
// - A publish that is queued for a persistent session, or that is retained, is acknowledged only once it is synced.
//   Delivery does not wait for the sync. A client's publishes are acknowledged in the order in which they arrived.
// - A publish that a source reads is queued for it whether or not its job runs. It is held, unacknowledged, while there
//   is no room for it, or no session to queue it in (sources.ts). Other clients carry on.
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
import type { OtherBroker } from './handover.js';
import { type Limits, Router } from './router.js';
import type { ExpectedSource } from './sources.js';
import { PausableStream } from './pausable-stream.js';

export interface EmbeddedBrokerOptions extends ListenOptions {
  credentials?: Credentials;
  /** Where the broker keeps its sessions and retained messages. */
  folder: string;
  /** For a `run`: the job whose folder holds the broker's, and the sources of its first version. */
  only?: { job: string; sources: readonly ExpectedSource[] };
  /** The brokers whose data this one takes before it listens. */
  predecessors?: readonly OtherBroker[];
  limits?: Partial<Limits>;
}

export interface EmbeddedBroker {
  /** The URL for a process on this machine. */
  url: string;
  port: number;
  /** Announces the sources of a version of a job that is about to start. */
  expect(job: string, sources: readonly ExpectedSource[]): void;
  /** Checks now which of a job's sources have subscribed. The broker also checks by itself while a publisher waits. */
  checkSources(job: string): void;
  /** The job has stopped or failed. Nobody waits for it to subscribe, and its sessions go on queueing. */
  suspend(job: string): void;
  /** Why publishers are waiting, if any is. One that waits only with other jobs' input is left out. */
  whyPublishersWait(job: string): string | undefined;
  /** For a job that is stopped: says so if its queue is filling up. */
  queueProblem: Router['queueProblem'];
  /** The jobs that have sessions here. */
  jobs(): string[];
  /** Takes the sessions and retained messages of a broker that is not running. */
  takeOver(other: OtherBroker): Promise<void>;
  /** Stops queueing for a job. Its sessions move to `folder`, the job's own broker folder, with what they hold. */
  release(job: string, folder: string): Promise<void>;
  close(): Promise<void>;
}

/** Starts an MQTT 3.1.1 broker in this process. */
export async function startEmbeddedBroker(options: EmbeddedBrokerOptions): Promise<EmbeddedBroker> {
  const { host, credentials, only, log } = options;
  if (!isLoopback(host) && !credentials?.password) {
    throw new FreshetError(
      `the embedded broker listens on ${host} only with a login: ` +
        'set FRESHET_BROKER_USERNAME and FRESHET_BROKER_PASSWORD',
    );
  }

  const warn = (message: string): void => log('warn', message);
  const router = new Router(options.folder, only?.job, options.limits ?? {}, warn);
  const expect: EmbeddedBroker['expect'] = (job, expected) =>
    router.changeSources(job, (sources) => sources.expect(expected));
  if (only) expect(only.job, only.sources);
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
    await router.recover();
    await router.takeOver(options.predecessors ?? []);
    const port = await listen(server, options, {
      name: 'the embedded broker',
      advice: `choose a port with --port, or, if your own broker is there, use --broker mqtt://${hostInUrl(host)}:${options.port}`,
    });
    server.on('error', (error) => warn(`the embedded broker refused a client: ${error.message}`));
    return {
      url: `mqtt://${hostInUrl(host)}:${port}`,
      port,
      expect,
      checkSources: (job) => router.checkSources([job]),
      suspend: (job) => router.changeSources(job, (sources) => sources.suspend()),
      whyPublishersWait: (job) => router.whyPublishersWait(job),
      queueProblem: (job) => router.queueProblem(job),
      jobs: () => [...new Set(router.sessions.all.flatMap(({ owner }) => owner?.job ?? []))],
      takeOver: (other) => router.takeOver([other]),
      release: (job, folder) => router.changeSources(job, (sources) => sources.release(folder)),
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}
