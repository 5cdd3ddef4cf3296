// A broker keeps queueing for a source that was removed or moved. If that source came back, it would read again what
// its successor has read meanwhile. So a successor unsubscribes its predecessors' sessions, and leaves them only what
// was queued before it began.
import { isDeepStrictEqual } from 'node:util';
import { mqtt, type BrokerSettings, type SourceContext } from 'freshet';
import { overlaps } from 'freshet/formats';
import { clientIdFor } from './broker-options.js';
import { SessionMetadata } from './session-metadata.js';

export async function unsubscribeFormerSessions(
  context: SourceContext<unknown>,
  broker: BrokerSettings,
  own: { clientId: string; filters: readonly string[]; broker: string },
): Promise<void> {
  const { topology, step, sources, formerLogIds, signal } = context;
  // The embedded broker hands a session over whole to a successor with the same filters.
  const isInherited = (filters: readonly string[]): boolean =>
    !!broker.embedded && isDeepStrictEqual(new Set(filters), new Set(own.filters));
  for (const logId of isInherited(own.filters) ? [] : formerLogIds) {
    await unsubscribe(
      broker,
      mqtt.clientIdOn(broker, clientIdFor(topology, step, logId)),
      own.filters,
      signal,
    );
  }
  for (const metadata of SessionMetadata.all(context)) {
    const { clientId, filters } = metadata.content;
    const taken = filters.filter((filter) => own.filters.some((ours) => overlaps(filter, ours)));
    const isRemoved = !sources.includes(metadata.content.step!) && clientId !== own.clientId;
    if (!isRemoved || taken.length === 0 || isInherited(filters) || metadata.content.broker !== own.broker)
      continue;
    if (await unsubscribe(broker, clientId!, taken, signal)) {
      metadata.update({ filters: filters.filter((filter) => !taken.includes(filter)) });
    }
  }
}

/** Waits through an outage of the broker. Resolves to whether the session was unsubscribed. */
function unsubscribe(
  broker: BrokerSettings,
  clientId: string,
  staleFilters: readonly string[],
  signal: AbortSignal,
): Promise<boolean> {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve(false);
    const leave = (done: boolean): void => void subscriber.close().then(() => resolve(done));
    const subscriber: mqtt.Subscriber = new mqtt.Subscriber(broker, {
      clientId,
      filters: [],
      staleFilters,
      persistent: true,
      log() {},
      onFatal: () => leave(false),
      onSession: () => () => {},
      onSubscribed: (done) => done && leave(true),
    });
    signal.addEventListener('abort', () => leave(false));
  });
}
