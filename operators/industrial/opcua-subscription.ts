// A subscription, which outlives connections. It asks for one message at a time and acknowledges it once it is on disk,
// so changes wait in the server's queues while the log is full or the server is out of reach. The library's own
// subscription cannot be made to wait.
import { promisify } from 'node:util';
import type { SourceContext } from 'freshet';
import type { Reading } from '../reading.js';
import { causeOf } from './device.js';
import { isGood, type Library, type NotificationMessage, type Session } from './opcua-library.js';
import type { NodeValues, OpcUaNode } from './opcua-values.js';

/** How long the server is asked to keep a session and its subscription without hearing from the client. */
export const LIFETIME_MS = 600_000;
const KEEP_ALIVE_MS = 1_000;
const PUBLISHING_MS = 100;
const MAX_CHANGES_PER_MESSAGE = 10_000;
/** Small servers limit the size of a request. */
const NODES_PER_REQUEST = 100;
/** A server may add nodes after it has started. */
const RETRY_NODES_MS = 10_000;

export interface SubscriptionHost {
  context: SourceContext<Reading>;
  library: Library;
  values: NodeValues;
  nodes: readonly OpcUaNode[];
  settings: { samplingMs: number; queueSize: number; timeoutMs: number };
}

export class Subscription {
  private nextSequenceNumber = 1;
  private unacknowledged: number[] = [];
  /** The client handles, which are indexes of `nodes`, that are not monitored yet. */
  private readonly unmonitored: Set<number>;
  private monitorAt = 0;
  /** False if the server keeps only the newest value of some node. It then signals no overflow. */
  hasQueues = true;
  hasEnded = false;

  private constructor(
    private readonly host: SubscriptionHost,
    private readonly id: number,
    private readonly keepAliveMs: number,
  ) {
    this.unmonitored = new Set(host.nodes.keys());
  }

  static async create(session: Session, host: SubscriptionHost): Promise<Subscription> {
    const granted = await session.createSubscription({
      requestedPublishingInterval: PUBLISHING_MS,
      requestedMaxKeepAliveCount: KEEP_ALIVE_MS / PUBLISHING_MS,
      requestedLifetimeCount: LIFETIME_MS / PUBLISHING_MS,
      maxNotificationsPerPublish: MAX_CHANGES_PER_MESSAGE,
      publishingEnabled: true,
    });
    const keepAliveMs = granted.revisedPublishingInterval * granted.revisedMaxKeepAliveCount;
    return new Subscription(host, granted.subscriptionId, keepAliveMs);
  }

  /** Moves the subscription to a new session. Returns false if the server no longer has it, or refuses. */
  transferTo(session: Session): Promise<boolean> {
    return session.transferSubscriptions({ subscriptionIds: [this.id], sendInitialValues: false }).then(
      ({ results }) => results.some(({ statusCode }) => isGood(statusCode)),
      () => false,
    );
  }

  /** Logs the server's next message, after any that were lost on the way. */
  async receive(session: Session): Promise<void> {
    if (this.unmonitored.size > 0 && performance.now() >= this.monitorAt) await this.monitor(session);
    const { subscriptionId, notificationMessage, availableSequenceNumbers, moreNotifications } =
      await this.publish(session);
    if (subscriptionId !== this.id) return;
    // A keep-alive has the number of the next message, so it too shows a gap.
    const missed = (availableSequenceNumbers ?? [])
      .filter((number) => number >= this.nextSequenceNumber && number < notificationMessage.sequenceNumber)
      .sort((a, b) => a - b);
    for (const number of missed) await this.republish(session, number);
    await this.log(notificationMessage);
    this.host.context.setBacklog(moreNotifications);
  }

  private async monitor(session: Session): Promise<void> {
    const { nodes, values } = this.host;
    const namespaces = await session.readNamespaceArray();
    const wanted = [...this.unmonitored].flatMap((handle) => {
      const node = nodes[handle]!;
      const [, uri, identifier] = /^nsu=(.+?);([isgb]=.*)$/s.exec(node.id) ?? [];
      if (uri === undefined) return { handle, nodeId: node.id };
      if (namespaces.includes(uri)) return { handle, nodeId: `ns=${namespaces.indexOf(uri)};${identifier}` };
      values.onProblem(node, 'the server has no such namespace');
      return [];
    });
    while (wanted.length > 0) await this.createItems(session, wanted.splice(0, NODES_PER_REQUEST));
    this.monitorAt = performance.now() + RETRY_NODES_MS;
  }

  private async createItems(session: Session, items: { handle: number; nodeId: string }[]): Promise<void> {
    const { library, nodes, values, settings } = this.host;
    const { samplingMs: samplingInterval, queueSize } = settings;
    const { results } = await session
      .createMonitoredItems({
        subscriptionId: this.id,
        timestampsToReturn: library.TimestampsToReturn.Both,
        itemsToCreate: items.map(({ handle, nodeId }) => ({
          itemToMonitor: { nodeId, attributeId: library.AttributeIds.Value },
          monitoringMode: library.MonitoringMode.Reporting,
          requestedParameters: { clientHandle: handle, samplingInterval, queueSize, discardOldest: true },
        })),
      })
      .catch((error: unknown) => {
        // The server may have made the items. Asking again in this subscription would then double their values.
        this.hasEnded = true;
        throw error;
      });
    for (const [index, { statusCode, revisedQueueSize }] of results.entries()) {
      const { handle } = items[index]!;
      if (isGood(statusCode)) {
        this.unmonitored.delete(handle);
        this.hasQueues &&= revisedQueueSize > 1;
        values.onMonitored(nodes[handle]!);
      } else values.onProblem(nodes[handle]!, `the server answers ${statusCode.name}`);
    }
  }

  private async publish(session: Session) {
    const { id: subscriptionId, keepAliveMs, unacknowledged } = this;
    const response = await promisify(session.publish.bind(session))({
      requestHeader: { timeoutHint: Math.ceil(keepAliveMs + this.host.settings.timeoutMs) },
      subscriptionAcknowledgements: unacknowledged.map((sequenceNumber) => ({
        subscriptionId,
        sequenceNumber,
      })),
    }).catch((error: unknown) => {
      this.hasEnded ||= causeOf(error).includes('BadNoSubscription');
      throw error;
    });
    this.unacknowledged = [];
    return response;
  }

  private async republish(session: Session, retransmitSequenceNumber: number): Promise<void> {
    const request = { subscriptionId: this.id, retransmitSequenceNumber };
    try {
      await this.log((await promisify(session.republish.bind(session))(request)).notificationMessage);
    } catch (error) {
      // The next message then shows the gap.
      if (!/BadMessageNotAvailable|BadServiceUnsupported/.test(causeOf(error))) throw error;
    }
  }

  private async log({ sequenceNumber, notificationData }: NotificationMessage): Promise<void> {
    const { context, nodes, values } = this.host;
    context.signal.throwIfAborted();
    const notifications = notificationData ?? [];
    const ending = notifications.find(({ status }) => status)?.status;
    if (ending) {
      this.hasEnded = true;
      throw new Error(`the server ended the subscription: ${ending.name}`);
    }
    if (sequenceNumber > this.nextSequenceNumber)
      context.warnOfLoss('a message was lost on the way, and the server had not kept it: check the network');
    this.nextSequenceNumber = sequenceNumber;
    if (notifications.length === 0) return;

    this.nextSequenceNumber++;
    const changes = notifications.flatMap(({ monitoredItems }) => monitoredItems ?? []);
    await Promise.all(changes.map(({ clientHandle, value }) => values.onChange(nodes[clientHandle]!, value)));
    this.unacknowledged.push(sequenceNumber);
  }
}
