// One source's persistent MQTT session, from opening to a clean stop.
import { mqtt, type BrokerSettings, type SourceContext } from 'freshet';
import { isShared, matches, type TopicSelector } from 'freshet/formats';
import type { Message } from '../reading.js';
import { DropMonitor } from './drop-monitor.js';
import { RetainedFilter } from './retained-filter.js';
import { unsubscribeFormerSessions } from './former-sessions.js';
import { MessageReceiver } from './receiver.js';
import { disjointCover } from './disjoint-cover.js';
import { clientIdFor } from './broker-options.js';
import { SessionMetadata } from './session-metadata.js';
import { lacksSharedSubscriptions } from './shared-subscriptions.js';

const NUDGE_TOPIC = 'freshet/_/nudge';

/** Warnings of losses in an outside broker, which a source cannot prevent. */
const LOSS = {
  downgraded: (filter: string): string =>
    `the broker granted "${filter}" only QoS 0, so it keeps nothing while this source is away or behind: ` +
    "allow QoS 1 (Mosquitto's max_qos)",
  renamed: (before: string): string =>
    `its client id is no longer ${before}, so what the broker queued since the last run is not read`,
  forgotten:
    "the broker has lost this source's session, and with it what was published meanwhile: have it keep " +
    "sessions on disk (Mosquitto's persistence true), with no expiry",
  dropped:
    'the broker dropped messages while this source was away or behind, and some may have been for it: ' +
    "raise its limit on queues (Mosquitto's max_queued_messages)",
};

interface SourceSessionOptions {
  selector: TopicSelector;
  /** `undefined` for the cluster's broker. */
  ownBroker: BrokerSettings | undefined;
  clientId: string | undefined;
  retained: boolean;
  persistent: boolean;
  maxBytes: number;
}

export class SourceSession {
  private readonly broker: BrokerSettings;
  private readonly metadata: SessionMetadata;
  /** What identifies the session. It is stored in the metadata once the source has subscribed. */
  private readonly descriptor: { clientId: string; filters: string[]; broker: string };
  /** The filters that the user asked for. The session subscribes to a disjoint cover of them. */
  private readonly requested: string[];
  private readonly retained: RetainedFilter;
  private readonly receiver: MessageReceiver;
  private subscriber: mqtt.Subscriber | undefined;
  private dropMonitor: DropMonitor | undefined;
  private session: mqtt.Session | undefined;
  private lacksSharing: Promise<boolean> | undefined;
  private hasSubscribed = false;

  constructor(
    private readonly context: SourceContext<Message>,
    private readonly options: SourceSessionOptions,
  ) {
    const { topology, firstName, logId, topicPrefix } = context;
    const { selector, maxBytes } = options;
    this.broker = options.ownBroker ?? context.broker;
    this.requested = [...new Set(selector.patterns.map((pattern) => pattern.filterUnder(topicPrefix)))];
    this.descriptor = {
      clientId: options.clientId ?? mqtt.clientIdOn(this.broker, clientIdFor(topology, firstName, logId)),
      filters: disjointCover(this.requested),
      broker: mqtt.brokerIdOf(this.broker),
    };
    this.metadata = SessionMetadata.of(context, this.descriptor.clientId);
    const { used, clientId, logId: storedLogId } = this.metadata.content;
    const isSameLog = storedLogId ? storedLogId === logId : clientId === this.descriptor.clientId;
    const usedBefore = isSameLog ? used : context.position > 0 ? this.requested : [];
    this.retained = new RetainedFilter(context, options.retained, this.requested, usedBefore);
    this.receiver = new MessageReceiver(context, this.metadata, {
      selector,
      maxBytes,
      retained: this.retained,
      onPause: (paused) => this.setAtRisk(paused),
    });
  }

  async open(): Promise<void> {
    const { context, broker, descriptor, metadata } = this;
    context.onStop((deadline) => this.close(deadline));
    const { clientId: before, filters: filtersBefore } = metadata.content;
    if (before && before !== descriptor.clientId) {
      if (metadata.content.logId === context.logId) context.warnOfLoss(LOSS.renamed(before));
      // After --fresh, the broker would otherwise queue for the old session for ever.
      void mqtt.visitBroker(broker, before);
    }
    await unsubscribeFormerSessions(context, broker, descriptor);
    if (context.signal.aborted) return;

    const candidates = new Set([...(before === descriptor.clientId ? filtersBefore : []), ...this.requested]);
    this.subscriber = new mqtt.Subscriber(broker, {
      ...descriptor,
      filters: broker.embedded ? [this.marker, ...descriptor.filters] : descriptor.filters,
      staleFilters: [...candidates].filter((filter) => !descriptor.filters.includes(filter)),
      persistent: this.options.persistent,
      nudgeTopic: this.mayNudge ? NUDGE_TOPIC : undefined,
      // The node already reports outages of the cluster's broker.
      log: (_level, message) => this.options.ownBroker && context.warn(message),
      onFatal: (message) => context.fail(message),
      onDowngrade: (filter) => context.warnOfLoss(LOSS.downgraded(filter)),
      onOverflow: () => this.dropMonitor?.onOverflow(),
      onSession: (session) => this.onSession(session),
      onSubscribed: (subscribed) => void this.onSubscribed(subscribed),
    });
  }

  /** Tells the embedded broker whose session this is. */
  private get marker(): string {
    const { topicPrefix, topology, step, onEach, node } = this.context;
    return mqtt.sourceMarker({ job: topicPrefix + topology, step, node: onEach ? node : undefined });
  }

  /** Whether this client id has subscribed on this broker before. */
  private get hadSession(): boolean {
    const { clientId, broker } = this.metadata.content;
    return clientId === this.descriptor.clientId && broker === this.descriptor.broker;
  }

  /** Only the cluster's broker is sure to allow the nudge topic, and a source that read its own nudges would loop. */
  private get mayNudge(): boolean {
    const { broker, options, descriptor } = this;
    return (
      !options.ownBroker &&
      !broker.embedded &&
      !descriptor.filters.some((filter) => matches(filter, NUDGE_TOPIC))
    );
  }

  private async close(deadline: AbortSignal): Promise<void> {
    const expired = new Promise((resolve) => deadline.addEventListener('abort', resolve));
    const monitorClosed = this.dropMonitor?.close();
    // A full disk blocks the last acknowledgements, and the connection must end all the same.
    await Promise.race([this.receiver.finish(), expired]);
    await Promise.race([Promise.all([monitorClosed, this.subscriber?.close()]), expired]);
  }

  private onSession(session: mqtt.Session): ReturnType<MessageReceiver['begin']> {
    if (this.options.persistent && this.hadSession && !session.resumed)
      this.context.warnOfLoss(LOSS.forgotten);
    this.session = session;
    return this.receiver.begin(session);
  }

  private async onSubscribed(subscribed: boolean): Promise<void> {
    const { context, broker, descriptor, session } = this;
    if (context.signal.aborted) return;
    if (subscribed && !this.hasSubscribed) this.onFirstSubscribed();
    if (subscribed) this.receiver.onSubscribed();
    this.setAtRisk(!subscribed);

    const shared = descriptor.filters.find(isShared);
    if (subscribed && shared && session?.version === 4) {
      if (await (this.lacksSharing ??= lacksSharedSubscriptions(broker))) {
        return context.fail(`the broker has no shared subscriptions, so "${shared}" would get nothing`);
      }
    }
    context.setConnected(subscribed && !!session?.open);
  }

  private onFirstSubscribed(): void {
    const { context, broker, descriptor, metadata } = this;
    const { topology, step, logId } = context;
    metadata.update({
      ...descriptor,
      topology,
      step,
      logId,
      used: this.retained.used,
      ...(!this.hadSession && { dropped: undefined }),
    });
    this.hasSubscribed = true;
    if (!broker.embedded)
      this.dropMonitor = new DropMonitor(broker, metadata, () => context.warnOfLoss(LOSS.dropped));
  }

  /** Under MQTT 3.1.1 so few messages are in flight that any burst can fill the broker's queue. */
  private setAtRisk(atRisk: boolean): void {
    this.dropMonitor?.setAtRisk(atRisk || this.session?.version === 4);
  }
}
