// A message is acknowledged only once it is synced, in the log or as a dead letter, or has been counted as dropped.
import { Rejection, type mqtt, type SourceContext } from 'freshet';
import { isPart, type TopicSelector } from 'freshet/formats';
import type { Message } from '../reading.js';
import { Acknowledger } from './acknowledger.js';
import { drained } from './backlog.js';
import type { RetainedFilter } from './retained-filter.js';
import { RedeliveryDetector } from './redelivery-detector.js';
import { toMessage } from './to-message.js';
import type { SessionMetadata } from './session-metadata.js';
import { UnfinishedPayloads } from './unfinished-payloads.js';

interface ReceiverOptions {
  selector: TopicSelector;
  maxBytes: number;
  retained: RetainedFilter;
  /** Called when reading pauses for a full log, and when it resumes. */
  onPause(paused: boolean): void;
}

interface ConnectionState {
  session: mqtt.Session;
  acknowledger: Acknowledger;
  redeliveries: RedeliveryDetector;
  /** Counts retained messages. A message that arrives after a stop is not handled. */
  retained: { arrived: number; handled: number };
}

/** Appends the messages of an MQTT session to the source's log, across reconnections. */
export class MessageReceiver {
  private readonly unfinished: UnfinishedPayloads;
  private connection: ConnectionState | undefined;
  private resume: (() => void) | undefined;
  private takingRetained: Promise<void> | undefined;
  /** The connection whose backlog is being watched. */
  private draining: ConnectionState | undefined;
  private isPaused = false;

  constructor(
    private readonly context: SourceContext<Message>,
    private readonly metadata: SessionMetadata,
    private readonly options: ReceiverOptions,
  ) {
    this.unfinished = new UnfinishedPayloads(context, `${metadata.file}.parts`, options.maxBytes);
  }

  /** Returns the handler of one connection's messages. */
  begin(session: mqtt.Session): (incoming: mqtt.IncomingMessage) => void | Promise<void> {
    const { context, metadata, options } = this;
    // A new session has its own packet ids, and redelivers nothing.
    const redeliveries = session.resumed
      ? new RedeliveryDetector(context.unconfirmed(), metadata.content.expected)
      : new RedeliveryDetector([], []);
    const confirm = (position: number): void => {
      if (this.connection !== connection) return;
      metadata.update({ expected: redeliveries.expected });
      context.confirm(position);
    };
    const acknowledger = new Acknowledger(session, context, (position, packetIds) => {
      redeliveries.onConfirmed(packetIds);
      if (!options.retained.isPending) confirm(position);
    });
    const connection = { session, redeliveries, acknowledger, retained: { arrived: 0, handled: 0 } };
    this.connection = connection;
    context.setBacklog(true);
    this.unfinished.onNewConnection(acknowledger);
    options.retained.onNewConnection();
    if (!session.resumed) confirm(context.position);

    return (incoming) => {
      if (incoming.retained) connection.retained.arrived++;
      // A message that arrives after a stop is not acknowledged, so the broker keeps it.
      if (context.signal.aborted) return;
      return context.full ? this.takeWhenReady(incoming, connection) : this.take(incoming, connection);
    };
  }

  onSubscribed(): void {
    if (this.options.retained.isPending) this.takingRetained = this.takeRetained(this.connection!);
    void this.watchBacklog(this.connection!);
  }

  /** Acknowledges all that was logged, so that the broker has nothing to redeliver after a clean stop. */
  async finish(): Promise<void> {
    this.resume?.();
    await this.takingRetained;
    await this.connection?.acknowledger.finish();
  }

  /** MQTT does not mark the last retained message. All have arrived when acknowledging them brings no more. */
  private async takeRetained({ acknowledger, retained: count }: ConnectionState): Promise<void> {
    for (let before; before !== count.arrived;) {
      before = count.arrived;
      if (!(await acknowledger.catchUp())) return;
    }
    if (count.handled < count.arrived) return;
    this.options.retained.finish();
    this.metadata.update({ used: this.options.retained.used });
    await acknowledger.catchUp();
  }

  private async watchBacklog(connection: ConnectionState): Promise<void> {
    if (this.draining === connection) return;
    this.draining = connection;
    const isDrained = await drained(connection.session, connection.acknowledger.window);
    if (this.draining === connection) this.draining = undefined;
    if (isDrained && this.connection === connection && !this.isPaused) this.context.setBacklog(false);
  }

  private async takeWhenReady(incoming: mqtt.IncomingMessage, connection: ConnectionState): Promise<void> {
    const { context, options } = this;
    const isWanted = (): boolean => connection.session.open && !context.signal.aborted;
    context.setBacklog((this.isPaused = true));
    options.onPause(true);
    while (context.full && isWanted()) {
      await new Promise<void>((resolve) => void context.room().then((this.resume = resolve)));
    }
    this.isPaused = false;
    options.onPause(false);
    void this.watchBacklog(connection);
    if (isWanted()) this.take(incoming, connection);
  }

  private take(
    incoming: mqtt.IncomingMessage,
    { acknowledger, redeliveries, retained }: ConnectionState,
  ): void {
    const { context, unfinished } = this;
    const { packetId } = incoming;
    if (incoming.retained) retained.handled++;
    const message = this.select(incoming);
    if (!message) return acknowledger.acknowledge(packetId);

    const part = isPart(message.payload) ? message.payload : undefined;
    let whole: Uint8Array | undefined;
    let durable: Promise<void>;
    try {
      whole = part ? unfinished.add(message.topic, part, packetId) : message.payload;
      if (!whole) return;
      message.payload = whole;
      checkSize(whole, this.options.maxBytes);
      if (redeliveries.isRedelivery(incoming, message)) {
        context.drop('redelivered');
        durable = context.flush();
      } else {
        durable = context.acceptLazily(message, packetId);
      }
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      durable = context.reject(message, error.message, { receipt: packetId, mayRepeat: incoming.dup });
    }
    if (part && whole) unfinished.settle(message.topic, part, durable);
    acknowledger.acknowledge(packetId, durable);
  }

  private select({ topic: fullTopic, payload, retained }: mqtt.IncomingMessage): Message | undefined {
    const { context, options } = this;
    if (!fullTopic.startsWith(context.topicPrefix)) return undefined;
    const topic = fullTopic.slice(context.topicPrefix.length);
    const pattern = options.selector.patternFor(topic);
    if (pattern && (!retained || options.retained.takes(fullTopic))) {
      return toMessage(pattern, topic, payload, context.onEach ? context.node : undefined);
    }
    // A subscription that covers overlapping filters also brings topics that nobody asked for.
    if (options.selector.patterns.some((requested) => requested.matches(topic)))
      context.drop(pattern ? 'retained' : 'excluded');
    return undefined;
  }
}

export function checkSize(payload: Uint8Array, maxBytes: number): void {
  if (payload.length <= maxBytes) return;
  throw new Rejection(`the payload has ${payload.length} bytes, over the limit of ${maxBytes}`);
}
