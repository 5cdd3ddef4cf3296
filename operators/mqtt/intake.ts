// A message is acknowledged only when it is in the log, or has been counted as dropped or rejected.
import { Rejection, type mqtt, type SourceContext } from 'freshet';
import type { Message } from '../reading.js';
import { Acknowledger } from './acknowledger.js';
import { isPart, PartJoiner } from './parts.js';
import { Redeliveries } from './redeliveries.js';
import { toMessage, type Selection } from './selection.js';

export interface IntakeRules {
  selection: Selection;
  maxBytes: number;
  takesRetained(topic: string): boolean;
}

/** Moves messages from a subscription into a source's log. */
export class Intake {
  private readonly joiner: PartJoiner;
  private lastWrite: Promise<void> = Promise.resolve();
  /** Values logged since the broker began this session. Earlier ones have another session's packet ids. */
  private loggedInSession = Infinity;

  constructor(
    private readonly context: SourceContext<Message>,
    private readonly rules: IntakeRules,
  ) {
    this.joiner = new PartJoiner(rules.maxBytes, () => context.drop('missing parts'));
  }

  /** Returns the handler of one connection's messages. */
  begin(session: mqtt.Session): (incoming: mqtt.IncomingMessage) => void | Promise<void> {
    const { context } = this;
    const acknowledger = new Acknowledger(session);
    let redeliveries: Redeliveries | undefined;
    if (!session.resumed) this.loggedInSession = 0;

    const takeWhenReady = async (incoming: mqtt.IncomingMessage): Promise<void> => {
      await this.lastWrite;
      while (context.full && session.open) await context.room();
      if (!session.open) return;
      redeliveries ??= new Redeliveries(
        this.loggedInSession ? context.recent().slice(-this.loggedInSession) : [],
      );
      this.take(incoming, acknowledger, redeliveries);
    };
    return (incoming) =>
      redeliveries && !context.full
        ? this.take(incoming, acknowledger, redeliveries)
        : takeWhenReady(incoming);
  }

  private take(incoming: mqtt.IncomingMessage, acknowledger: Acknowledger, redeliveries: Redeliveries): void {
    const { context } = this;
    const { packetId } = incoming;
    const message = this.select(incoming);
    if (!message) return acknowledger.acknowledge(packetId);

    const inParts = isPart(message.payload);
    let written: Promise<void> | undefined;
    try {
      const payload = inParts
        ? this.joiner.add(message.topic, message.payload)
        : this.checked(message.payload);
      if (!payload) return acknowledger.holdPart(message.topic, packetId);
      message.payload = payload;
      if (!redeliveries.isRepeat(packetId, message)) {
        written = this.lastWrite = context.accept(message, packetId);
        this.loggedInSession++;
      }
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      context.reject(message, error.message);
    }
    if (inParts) acknowledger.releaseParts(message.topic, written);
    acknowledger.acknowledge(packetId, written);
  }

  private select({ topic: fullTopic, payload, retained }: mqtt.IncomingMessage): Message | undefined {
    const { context, rules } = this;
    const topic = fullTopic.slice(context.topicPrefix.length);
    const pattern = fullTopic.startsWith(context.topicPrefix) ? rules.selection.patternFor(topic) : undefined;
    if (pattern && (!retained || rules.takesRetained(fullTopic))) {
      return toMessage(pattern, topic, payload, context.onEach ? context.node : undefined);
    }
    context.drop(pattern ? 'retained' : 'excluded');
    return undefined;
  }

  private checked(payload: Uint8Array): Uint8Array {
    const { maxBytes } = this.rules;
    if (payload.length <= maxBytes) return payload;
    throw new Rejection(`the payload has ${payload.length} bytes, over the limit of ${maxBytes}`);
  }
}
