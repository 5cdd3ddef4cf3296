// The adapter to aedes, which parses packets, authenticates, keeps connections alive and fires wills. Messages go through
// `Router` instead, because aedes acknowledges before it stores, its queues are unbounded, and one frozen subscriber
// stalls the rest.
//
// Only public options and events are used, but the adapter relies on behaviour that aedes does not document. So the
// version of aedes is pinned, and test/server/broker/aedes.test.ts checks each of these:
// 1. aedes sends no PUBACK or PUBREC for a packet whose QoS `authorizePublish` has set to 0.
// 2. CONNACK says "session present" if `subscriptionsByClient` returns any subscription.
// 3. Every PUBACK reaches `outgoingClearMessageId`, and every PUBREL `incomingDelPacket`, even for a clean session.
// 4. Those calls, and the 'ping' event, happen before the PINGRESP of a later PINGREQ is sent.
import { Readable } from 'node:stream';
import type { Aedes, AedesOptions, Client as AedesClient } from 'aedes';
import { messageOf } from '../../platform/errors.js';
import { type Credentials, matchesSecret } from '../../platform/listening.js';
import { Client, type Subscriptions } from './client.js';
import { PausableStream } from './pausable-stream.js';
import type { Router } from './router.js';

type Done = (() => void) | undefined;
type Granted = { topic: string; qos: number }[];

/** An emitter for aedes's `mq` option that delivers nothing. */
const NO_DELIVERY = {
  on: (_topic: string, _listener: unknown, done: Done) => done?.(),
  removeListener: (_topic: string, _listener: unknown, done: Done) => done?.(),
  emit: (_packet: unknown, done: Done) => done?.(),
  close: (done: Done) => done?.(),
};

const nothing = (): Promise<void> => Promise.resolve();
const noPackets = (): Readable => Readable.from([]);

/** Makes an aedes that hands its clients and their messages to `router`. Give it only `PausableStream`s to handle. */
export async function createAedes(
  router: Router,
  credentials: Credentials | undefined,
  warn: (message: string) => void,
): Promise<Aedes> {
  const { Aedes } = await import('aedes');
  const clients = new WeakMap<AedesClient, Client>();

  /** A rejection makes aedes close the connection. */
  function resubscribe(from: AedesClient, change: (subscriptions: Subscriptions) => void): Promise<void> {
    try {
      const client = clients.get(from);
      if (client) router.resubscribe(client, change);
      return nothing();
    } catch (error) {
      warn(`the embedded broker cannot keep the session of ${JSON.stringify(from.id)}: ${messageOf(error)}`);
      return Promise.reject(error as Error);
    }
  }
  const subscribe = (from: AedesClient, granted: Granted): Promise<void> =>
    resubscribe(from, (all) => granted.forEach(({ topic, qos }) => all.set(topic, qos)));
  const unsubscribe = (from: AedesClient, filters: string[]): Promise<void> =>
    resubscribe(from, (all) => filters.forEach((filter) => all.delete(filter)));

  const persistence = {
    async setup() {},
    addSubscriptions: subscribe,
    removeSubscriptions: unsubscribe,
    subscriptionsByClient: ({ id }: AedesClient) =>
      Promise.resolve(router.sessions.find(id) ? [{ topic: '$session', qos: 0 }] : []),
    outgoingClearMessageId(from: AedesClient, { messageId }: { messageId: number }) {
      const client = clients.get(from);
      (client?.diskQueue ?? client?.memoryQueue)?.acknowledge(messageId);
      return nothing();
    },
    incomingGetPacket: (_from: AedesClient, packet: unknown) => Promise.resolve(packet),
    incomingDelPacket(from: AedesClient, { messageId }: { messageId: number }) {
      clients.get(from)?.awaitingPubrel.delete(messageId);
      return nothing();
    },
    cleanSubscriptions: nothing,
    outgoingUpdate: nothing,
    putWill: nothing,
    delWill: nothing,
    outgoingStream: noPackets,
    createRetainedStreamCombi: noPackets,
    streamWill: noPackets,
  };

  const authenticate: AedesOptions['authenticate'] = (
    _from,
    username = '',
    password = Buffer.alloc(0),
    answer,
  ) =>
    answer(
      null,
      !credentials || (matchesSecret(password, credentials.password) && username === credentials.username),
    );

  const authorizePublish: AedesOptions['authorizePublish'] = (from, packet, proceed) => {
    const { topic, qos, retain, messageId: packetId = 0 } = packet;
    const client = from && clients.get(from);
    if (!client) return proceed(new Error('the client is not connected'));
    // aedes checks the topic of a PUBLISH, but not that of a will.
    if (/^\$SYS\/|^$|[+#]/.test(topic)) return proceed(new Error('the topic is reserved or invalid'));
    router.publish(client, {
      topic,
      payload: packet.payload as Buffer,
      qos,
      retain,
      packetId,
      commit: { unsynced: 0 },
    });
    // The router acknowledges and retains the message, so aedes must do neither.
    packet.qos = 0;
    packet.retain = false;
    router.whenReady(topic, proceed);
  };

  const aedes = await Aedes.createBroker({ persistence, mq: NO_DELIVERY, authenticate, authorizePublish });
  aedes.on('connackSent', ({ returnCode }, from) => {
    const { id, clean, conn } = from;
    if (returnCode !== 0 || !(conn instanceof PausableStream) || conn.destroyed) return;
    const client = new Client(id, clean, conn, warn);
    clients.set(from, client);
    router.connect(client);
    conn.once('close', () => router.disconnect(client));
  });
  // aedes passes only the subscriptions of persistent sessions to `persistence`.
  aedes.on('unsubscribe', (filters, from) => from.clean && void unsubscribe(from, filters));
  aedes.on('subscribe', (granted, from) => {
    if (from.clean) void subscribe(from, granted);
    const client = clients.get(from);
    if (client) router.sendRetained(client, new Map(granted.map(({ topic, qos }) => [topic, qos])));
  });
  // A source takes a PINGRESP as proof that what it acknowledged before the PINGREQ will not be redelivered.
  aedes.on('ping', (_packet, from) => {
    const client = clients.get(from);
    if (client?.diskQueue?.savePosition() === false) client.disconnect();
  });
  return aedes;
}
