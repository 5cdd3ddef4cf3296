// aedes parses, authenticates, matches topics and keeps retained messages. Delivery is taken over here, because
// its own has no bound, scans a session's queue for each message, mixes a backlog with live messages, and
// lets one frozen subscriber stall the rest. This leans on aedes's internals: the broker's tests guard them.
import type { Aedes, Client } from 'aedes';
import type { Logger } from '../../platform/logger.js';
import { MAX_BACKLOG_BYTES, Session } from './embedded-session.js';
import type { Publication } from './packets.js';

const MAX_PERSISTENT_SESSIONS = 1_000;

interface Routed extends Publication {
  qos: number;
  /** Numbers the broker's messages. Overlapping subscriptions each bring the same one. */
  brokerCounter: number;
}

type Deliver = (packet: Routed, done: () => void) => void;

interface Persistence {
  outgoingEnqueueCombi(subscriptions: { clientId: string }[], packet: Routed): Promise<void>;
  outgoingClearMessageId(client: Client, packet: { messageId: number }): Promise<void>;
  cleanSubscriptions(client: { id: string }): Promise<void>;
}

export function takeOverDelivery(broker: Aedes, log: Logger): void {
  const { persistence } = broker as unknown as { persistence: Persistence };
  /** By client id, the longest unused first. */
  const persistent = new Map<string, Session>();
  const sessions = new WeakMap<Client, Session>();

  function sessionFor({ id, clean }: Client): Session {
    const kept = persistent.get(id);
    persistent.delete(id);
    const warning = `the embedded broker holds ${MAX_BACKLOG_BYTES / 2 ** 20} MB for ${id}, and drops the rest`;
    const session = (clean ? undefined : kept) ?? new Session(() => log('warn', warning));
    if (!clean) persistent.set(id, session);
    return session;
  }

  function forgetOldestOffline(): void {
    const id = [...persistent].find(([, session]) => !session.online)?.[0];
    if (id === undefined) return;
    persistent.delete(id);
    void persistence.cleanSubscriptions({ id });
    log('warn', `the embedded broker keeps ${MAX_PERSISTENT_SESSIONS} sessions, and has forgotten ${id}`);
  }

  broker.preConnect = (client, _packet, proceed) => {
    let last = 0;
    const deliverAt =
      (maxQos: number): Deliver =>
      (packet, done) => {
        const session = sessions.get(client);
        if (!session || (packet.brokerCounter === last && !packet.retain)) return done();
        last = packet.brokerCounter;
        if (Math.min(packet.qos, maxQos) === 0) session.sendAtMostOnce(packet);
        // A persistent session has had it already, from `outgoingEnqueueCombi`.
        else if (client.clean || packet.retain) session.sendAtLeastOnce(packet);
        session.whenReady(done);
      };
    Object.assign(client, { deliver0: deliverAt(0), deliverQoS: deliverAt(1) });
    proceed(null, true);
  };

  broker.on('connackSent', ({ returnCode }, client) => {
    if (returnCode !== 0 || client.closed) return;
    const session = sessionFor(client);
    sessions.set(client, session);
    session.attach(client.conn);
    if (persistent.size > MAX_PERSISTENT_SESSIONS) forgetOldestOffline();
  });

  persistence.outgoingEnqueueCombi = (subscriptions, { topic, payload }) => {
    const ids = subscriptions.map(({ clientId }) => clientId);
    for (const id of ids.length > 1 ? new Set(ids) : ids)
      persistent.get(id)?.sendAtLeastOnce({ topic, payload });
    return Promise.resolve();
  };

  persistence.outgoingClearMessageId = (client, { messageId }) => {
    sessions.get(client)?.acknowledge(messageId);
    return Promise.resolve();
  };
}
