// aedes speaks the protocol: it parses, authenticates, keeps connections alive and fires wills. Messages go through
// the router instead, because aedes's queues have no bound and one frozen subscriber stalls the rest.
import { Readable } from 'node:stream';
import type { Aedes, AedesOptions, Client } from 'aedes';
import { messageOf } from '../../platform/errors.js';
import { MAX_BACKLOG_BYTES } from './outbox.js';
import { Peer, type Subscriptions } from './peer.js';
import type { Router } from './router.js';
import type { Valve } from './valve.js';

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
const mapOf = (granted: Granted): Subscriptions => new Map(granted.map(({ topic, qos }) => [topic, qos]));

/** Makes an aedes that hands its clients and their messages to `router`. Its connections must be valves. */
export async function createAedes(router: Router, warn: (message: string) => void): Promise<Aedes> {
  const { Aedes } = await import('aedes');
  const peers = new WeakMap<Client, Peer>();

  /** A rejection makes aedes close the connection. */
  function resubscribe(client: Client, change: (subscriptions: Subscriptions) => void): Promise<void> {
    try {
      const peer = peers.get(client);
      if (peer) router.resubscribe(peer, change);
      return nothing();
    } catch (error) {
      warn(
        `the embedded broker cannot keep the session of ${JSON.stringify(client.id)}: ${messageOf(error)}`,
      );
      return Promise.reject(error as Error);
    }
  }
  const subscribe = (client: Client, granted: Granted): Promise<void> =>
    resubscribe(client, (all) => granted.forEach(({ topic, qos }) => all.set(topic, qos)));
  const unsubscribe = (client: Client, filters: string[]): Promise<void> =>
    resubscribe(client, (all) => filters.forEach((filter) => all.delete(filter)));

  const persistence = {
    async setup() {},
    addSubscriptions: subscribe,
    removeSubscriptions: unsubscribe,
    // aedes uses the answer only for CONNACK's "session present", which it sets if there is any subscription.
    subscriptionsByClient: ({ id }: Client) =>
      Promise.resolve(router.sessions.find(id) ? [{ topic: '$session', qos: 0 }] : []),
    outgoingClearMessageId(client: Client, { messageId }: { messageId: number }) {
      const peer = peers.get(client);
      if (peer?.session?.peer === peer) peer?.session?.queue.acknowledge(messageId);
      else peer?.outbox.acknowledge(messageId);
      return nothing();
    },
    // These two are called for a PUBREL.
    incomingGetPacket: (_client: Client, packet: unknown) => Promise.resolve(packet),
    incomingDelPacket(client: Client, { messageId }: { messageId: number }) {
      peers.get(client)?.unreleased.delete(messageId);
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

  const authorizePublish: AedesOptions['authorizePublish'] = (client, packet, proceed) => {
    const { topic, qos, retain, messageId = 0 } = packet;
    const peer = client && peers.get(client);
    if (!peer) return proceed(new Error('the client is not connected'));
    // aedes checks the topic of a PUBLISH, but not that of a will.
    if (/^\$SYS\/|^$|[+#]/.test(topic)) return proceed(new Error('the topic is reserved or invalid'));
    router.publish(peer, {
      topic,
      payload: packet.payload as Buffer,
      qos,
      retain,
      packetId: messageId,
      commit: { unsynced: 0 },
    });
    // The router answers when the message is on disk. At QoS 0, aedes does not.
    packet.qos = 0;
    packet.retain = false;
    router.whenReady(topic, proceed);
  };

  const aedes = await Aedes.createBroker({ persistence, mq: NO_DELIVERY, authorizePublish });
  aedes.on('connackSent', ({ returnCode }, client) => {
    const valve = client.conn as Valve;
    if (returnCode !== 0 || valve.destroyed) return;
    const overflow = `the embedded broker holds ${MAX_BACKLOG_BYTES / 2 ** 20} MB for ${client.id}, and drops the rest`;
    const peer = new Peer(client.id, client.clean, valve, () => warn(overflow));
    peers.set(client, peer);
    router.connect(peer);
    valve.once('close', () => router.disconnect(peer));
  });
  // aedes tells its persistence of persistent sessions only.
  aedes.on('unsubscribe', (filters, client) => client.clean && void unsubscribe(client, filters));
  aedes.on('subscribe', (granted, client) => {
    if (client.clean) void subscribe(client, granted);
    const peer = peers.get(client);
    if (peer) router.replayRetained(peer, mapOf(granted));
  });
  // A source takes the PINGRESP as proof that what it acknowledged before the PINGREQ will not come again.
  aedes.on('ping', (_packet, client) => {
    const peer = peers.get(client);
    if (peer?.session?.peer === peer && peer?.session?.queue.savePosition() === false) peer.hangUp();
  });
  return aedes;
}
