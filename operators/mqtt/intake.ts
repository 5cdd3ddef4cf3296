// A message is acknowledged only when it is synced to disk, in the log or as a dead letter, or has been counted as dropped.
import { Rejection, type mqtt, type SourceContext } from 'freshet';
import { isPart } from 'freshet/formats';
import type { Message } from '../reading.js';
import { Acknowledger } from './acknowledger.js';
import type { FirstRetained } from './first-retained.js';
import { Redeliveries } from './redeliveries.js';
import { toMessage, type Selection } from './selection.js';
import type { SessionNote } from './session-note.js';
import { UnfinishedPayloads } from './unfinished-payloads.js';

export interface IntakeRules {
  selection: Selection;
  maxBytes: number;
  retained: FirstRetained;
  /** Reading has paused for a full log, or goes on. */
  onPause(paused: boolean): void;
}

interface Connected {
  session: mqtt.Session;
  acknowledger: Acknowledger;
  redeliveries: Redeliveries;
  /** Counts retained messages. One that comes after a stop is not handled. */
  retained: { arrived: number; handled: number };
}

/** Moves messages from a subscription into a source's log. */
export class Intake {
  private readonly unfinished: UnfinishedPayloads;
  private connected: Connected | undefined;
  private resume: (() => void) | undefined;
  private takingRetained: Promise<void> | undefined;

  constructor(
    private readonly context: SourceContext<Message>,
    private readonly note: SessionNote,
    private readonly rules: IntakeRules,
  ) {
    this.unfinished = new UnfinishedPayloads(context, `${note.file}.parts`, rules.maxBytes);
  }

  /** Returns the handler of one connection's messages. */
  begin(session: mqtt.Session): (incoming: mqtt.IncomingMessage) => void | Promise<void> {
    const { context, note, rules } = this;
    // A new session has packet ids of its own, and repeats nothing.
    const redeliveries = session.resumed
      ? new Redeliveries(context.unconfirmed(), note.content.expected)
      : new Redeliveries([], []);
    const confirm = (position: number): void => {
      if (this.connected !== connected) return;
      note.update({ expected: redeliveries.expected });
      context.confirm(position);
    };
    const acknowledger = new Acknowledger(
      session,
      context,
      (position) => rules.retained.isPending || confirm(position),
    );
    const connected = { session, redeliveries, acknowledger, retained: { arrived: 0, handled: 0 } };
    this.connected = connected;
    this.unfinished.onNewConnection(acknowledger);
    rules.retained.onNewConnection();
    if (!session.resumed) confirm(context.position);

    return (incoming) => {
      if (incoming.retained) connected.retained.arrived++;
      // What comes after a stop stays with the broker.
      if (context.signal.aborted) return;
      return context.full ? this.takeWhenReady(incoming, connected) : this.take(incoming, connected);
    };
  }

  onSubscribed(): void {
    if (this.rules.retained.isPending) this.takingRetained = this.takeRetained(this.connected!);
  }

  /** Acknowledges all that was logged, so that a clean stop leaves the broker nothing to repeat. */
  async finish(): Promise<void> {
    this.resume?.();
    await this.takingRetained;
    await this.connected?.acknowledger.finish();
  }

  /** MQTT does not mark the last retained message. It has come when acknowledging the others brings no more. */
  private async takeRetained({ acknowledger, retained: count }: Connected): Promise<void> {
    for (let before; before !== count.arrived;) {
      before = count.arrived;
      if (!(await acknowledger.catchUp())) return;
    }
    if (count.handled < count.arrived) return;
    this.rules.retained.finish();
    this.note.update({ used: this.rules.retained.used });
    await acknowledger.catchUp();
  }

  private async takeWhenReady(incoming: mqtt.IncomingMessage, connected: Connected): Promise<void> {
    const { context, rules } = this;
    const isWanted = (): boolean => connected.session.open && !context.signal.aborted;
    rules.onPause(true);
    while (context.full && isWanted()) {
      await new Promise<void>((resolve) => void context.room().then((this.resume = resolve)));
    }
    rules.onPause(false);
    if (isWanted()) this.take(incoming, connected);
  }

  private take(incoming: mqtt.IncomingMessage, { acknowledger, redeliveries, retained }: Connected): void {
    const { context, unfinished } = this;
    const { packetId } = incoming;
    if (incoming.retained) retained.handled++;
    const message = this.select(incoming);
    if (!message) return acknowledger.acknowledge(packetId);

    const part = isPart(message.payload) ? message.payload : undefined;
    let whole: Uint8Array | undefined;
    let safe: Promise<void>;
    try {
      whole = part ? unfinished.add(message.topic, part, packetId) : message.payload;
      if (!whole) return;
      message.payload = whole;
      checkSize(whole, this.rules.maxBytes);
      if (redeliveries.isRepeat(incoming, message)) {
        context.drop('redelivered');
        safe = context.flush();
      } else {
        safe = context.acceptLazily(message, packetId);
      }
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      safe = context.reject(message, error.message, { receipt: packetId, mayRepeat: incoming.dup });
    }
    if (part && whole) unfinished.settle(message.topic, part, safe);
    acknowledger.acknowledge(packetId, safe);
  }

  private select({ topic: fullTopic, payload, retained }: mqtt.IncomingMessage): Message | undefined {
    const { context, rules } = this;
    if (!fullTopic.startsWith(context.topicPrefix)) return undefined;
    const topic = fullTopic.slice(context.topicPrefix.length);
    const pattern = rules.selection.patternFor(topic);
    if (pattern && (!retained || rules.retained.takes(fullTopic))) {
      return toMessage(pattern, topic, payload, context.onEach ? context.node : undefined);
    }
    // A subscription that covers overlapping filters also brings topics that nobody asked for.
    if (rules.selection.patterns.some((asked) => asked.matches(topic)))
      context.drop(pattern ? 'retained' : 'excluded');
    return undefined;
  }
}

export function checkSize(payload: Uint8Array, maxBytes: number): void {
  if (payload.length <= maxBytes) return;
  throw new Rejection(`the payload has ${payload.length} bytes, over the limit of ${maxBytes}`);
}
