// One source's persistent session with its broker, from opening to a clean stop.
import { mqtt, type BrokerSettings, type SourceContext } from 'freshet';
import { isShared, matches } from 'freshet/formats';
import type { Message } from '../reading.js';
import { DropCounter } from './drop-counter.js';
import { FirstRetained } from './first-retained.js';
import { relieveFormerSessions } from './former-sessions.js';
import { Intake } from './intake.js';
import { disjointCover } from './overlap.js';
import { clientIdFor } from './own-broker.js';
import type { Selection } from './selection.js';
import { SessionNote } from './session-note.js';
import { lacksSharedSubscriptions } from './shared-subscriptions.js';

const NUDGE_TOPIC = 'freshet/_/nudge';

/** The losses that happen in an outside broker, beyond a source's reach. */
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

export interface SubscriptionOptions {
  selection: Selection;
  /** Unless it is the cluster's. */
  ownBroker: BrokerSettings | undefined;
  clientId: string | undefined;
  retained: boolean;
  maxBytes: number;
}

export class Subscription {
  private readonly broker: BrokerSettings;
  private readonly note: SessionNote;
  /** What the session is, as its note says once it has subscribed. */
  private readonly identity: { clientId: string; filters: string[]; broker: string };
  /** The user's filters. */
  private readonly asked: string[];
  private readonly retained: FirstRetained;
  private readonly intake: Intake;
  private subscriber: mqtt.Subscriber | undefined;
  private dropCounter: DropCounter | undefined;
  private session: mqtt.Session | undefined;
  private lacksSharing: Promise<boolean> | undefined;
  private hasSubscribed = false;

  constructor(
    private readonly context: SourceContext<Message>,
    private readonly options: SubscriptionOptions,
  ) {
    const { topology, firstName, logId, topicPrefix } = context;
    const { selection, maxBytes } = options;
    this.broker = options.ownBroker ?? context.broker;
    this.asked = [...new Set(selection.patterns.map((pattern) => pattern.filterUnder(topicPrefix)))];
    this.identity = {
      clientId: options.clientId ?? mqtt.clientIdOn(this.broker, clientIdFor(topology, firstName, logId)),
      filters: disjointCover(this.asked),
      // The embedded broker's port may change from one run to the next.
      broker: this.broker.embedded ? 'embedded' : clientIdFor(...this.broker.urls),
    };
    this.note = SessionNote.of(context, this.identity.clientId);
    const { used, clientId, logId: notedLogId } = this.note.content;
    const isSameLog = notedLogId ? notedLogId === logId : clientId === this.identity.clientId;
    const usedBefore = isSameLog ? used : context.position > 0 ? this.asked : [];
    this.retained = new FirstRetained(context, options.retained, this.asked, usedBefore);
    this.intake = new Intake(context, this.note, {
      selection,
      maxBytes,
      retained: this.retained,
      onPause: (paused) => this.setExposed(paused),
    });
  }

  async open(): Promise<void> {
    const { context, broker, identity, note } = this;
    context.onStop((deadline?: AbortSignal) => this.close(deadline));
    const { clientId: before, filters: filtersBefore } = note.content;
    if (before && before !== identity.clientId) {
      if (note.content.logId === context.logId) context.warnOfLoss(LOSS.renamed(before));
      // After --fresh, the broker would otherwise queue for the old session for ever.
      void mqtt.visitBroker(broker, before);
    }
    await relieveFormerSessions(context, broker, identity);
    if (context.signal.aborted) return;

    const candidates = new Set([...(before === identity.clientId ? filtersBefore : []), ...this.asked]);
    this.subscriber = new mqtt.Subscriber(broker, {
      ...identity,
      staleFilters: [...candidates].filter((filter) => !identity.filters.includes(filter)),
      persistent: true,
      nudgeTopic: this.mayNudge ? NUDGE_TOPIC : undefined,
      // The node itself tells of outages of the cluster's broker.
      log: (_level, message) => this.options.ownBroker && context.warn(message),
      onFatal: (message) => context.fail(message),
      onDowngrade: (filter) => context.warnOfLoss(LOSS.downgraded(filter)),
      onSession: (session) => this.onSession(session),
      onSubscribed: (subscribed) => void this.onSubscribed(subscribed),
    });
  }

  /** This client id has subscribed on this broker before. */
  private get hadSession(): boolean {
    const { clientId, broker } = this.note.content;
    return clientId === this.identity.clientId && broker === this.identity.broker;
  }

  /** Only the cluster's broker is sure to allow the topic, and a source that read its own nudges would loop. */
  private get mayNudge(): boolean {
    const { broker, options, identity } = this;
    return (
      !options.ownBroker &&
      !broker.embedded &&
      !identity.filters.some((filter) => matches(filter, NUDGE_TOPIC))
    );
  }

  private async close(deadline: AbortSignal | undefined): Promise<void> {
    const expired = new Promise((resolve) => deadline?.addEventListener('abort', resolve));
    const counterClosed = this.dropCounter?.close();
    // A full disk blocks the last acknowledgements, and the connection must end all the same.
    await Promise.race([this.intake.finish(), expired]);
    await Promise.race([Promise.all([counterClosed, this.subscriber?.close()]), expired]);
  }

  private onSession(session: mqtt.Session): ReturnType<Intake['begin']> {
    if (this.hadSession && !session.resumed) this.context.warnOfLoss(LOSS.forgotten);
    this.session = session;
    return this.intake.begin(session);
  }

  private async onSubscribed(subscribed: boolean): Promise<void> {
    const { context, broker, identity, session } = this;
    if (context.signal.aborted) return;
    if (subscribed && !this.hasSubscribed) this.onFirstSubscribed();
    if (subscribed) this.intake.onSubscribed();
    this.setExposed(!subscribed);

    const shared = identity.filters.find(isShared);
    if (subscribed && shared && session?.version === 4) {
      if (await (this.lacksSharing ??= lacksSharedSubscriptions(broker))) {
        return context.fail(`the broker has no shared subscriptions, so "${shared}" would get nothing`);
      }
    }
    context.setConnected(subscribed && !!session?.open);
  }

  private onFirstSubscribed(): void {
    const { context, broker, identity, note } = this;
    const { topology, step, logId } = context;
    note.update({
      ...identity,
      topology,
      step,
      logId,
      used: this.retained.used,
      ...(!this.hadSession && { dropped: undefined }),
    });
    this.hasSubscribed = true;
    if (!broker.embedded)
      this.dropCounter = new DropCounter(broker, note, () => context.warnOfLoss(LOSS.dropped));
  }

  /** Under MQTT 3.1.1 the window is so small that any burst can fill the broker's queue. */
  private setExposed(exposed: boolean): void {
    this.dropCounter?.setExposed(exposed || this.session?.version === 4);
  }
}
