// Keeps one task's entities and availability retained on the broker. It watches those topics too: a new task learns
// the entities from them, and so can restore all of them on a broker that has lost its retained messages.
import { randomUUID } from 'node:crypto';
import { type BrokerSettings, mqtt, type OutgoingMessage, Rejection, type StepContext } from 'freshet';
import { matches } from 'freshet/formats';
import { clientIdFor } from '../mqtt/broker-options.js';
import type { EntityUpdate, HomeAssistantTopics } from './home-assistant-entity.js';
import { isRecord } from './mapping.js';

const MAX_ENTITIES = 100_000;
/** A value keeps out older ones for only this long, or a clock that is set back would freeze its entity. */
const PRECEDENCE_MS = 3_600_000;

interface Entity {
  config?: EntityUpdate['config'];
  /** The config that the broker is known to have. */
  announced?: EntityUpdate['config'];
  /** This is the state topic's payload. */
  state?: { value: EntityUpdate['value']; time?: number; receivedAt: number };
}

export class HomeAssistantSession {
  private readonly entities = new Map<string, Entity>();
  private readonly publisher: mqtt.Publisher;
  private readonly subscriber: mqtt.Subscriber;
  private restores = 0;

  constructor(
    broker: BrokerSettings,
    clientId: string | undefined,
    private readonly topics: HomeAssistantTopics,
    private readonly context: StepContext,
  ) {
    const log = (_level: string, message: string): void => context.warn(message);
    const options = (suffix: string) => ({
      clientId: clientId ? clientId + suffix : mqtt.clientIdOn(broker, clientIdFor(randomUUID())),
      log,
      onFatal: (message: string) => context.warn(message),
    });
    const will = { topic: topics.availability, payload: 'offline', retain: true };
    this.publisher = new mqtt.Publisher(broker, { ...options(''), will });
    this.subscriber = new mqtt.Subscriber(broker, {
      ...options('-watch'),
      filters: [topics.status, topics.availability, topics.configs, topics.states],
      onSession: (session) => (message) => {
        if (message.packetId) session.acknowledge([message.packetId]);
        this.onMessage(message);
      },
      onSubscribed: (subscribed) => void (subscribed && this.restore()),
    });
    void this.sayOnline();
  }

  async show(
    updates: readonly (EntityUpdate & { receivedAt: number })[],
    signal: AbortSignal,
  ): Promise<void> {
    const messages: OutgoingMessage[] = [];
    const announcing = new Map<Entity, Entity['config']>();
    for (const { id, config, ...state } of updates) {
      const entity = this.entity(id);
      const shown = entity.state;
      const isOlder = (state.time ?? Infinity) < (shown?.time ?? -Infinity);
      if (isOlder && state.receivedAt < shown!.receivedAt + PRECEDENCE_MS) continue;
      entity.state = state;
      entity.config = config ?? entity.config;
      const before = announcing.get(entity) ?? entity.announced;
      if (
        entity.config &&
        (before?.payload !== entity.config.payload || before.topic !== entity.config.topic)
      ) {
        // A sensor has become a binary sensor, or the reverse.
        if (before && before.topic !== entity.config.topic)
          messages.push({ topic: before.topic, payload: '', retain: true });
        messages.push({ ...entity.config, retain: true });
        announcing.set(entity, entity.config);
      }
      messages.push(this.stateMessage(id, entity));
    }
    await this.publisher.publish(messages, signal);
    for (const [entity, config] of announcing) entity.announced = config;
  }

  /** The broker then publishes the will. */
  async close(): Promise<void> {
    await Promise.all([this.subscriber.close(), this.publisher.close()]);
  }

  private entity(id: string): Entity {
    let entity = this.entities.get(id);
    if (!entity && this.entities.size >= MAX_ENTITIES)
      throw new Rejection(`there are already ${MAX_ENTITIES} entities`);
    if (!entity) this.entities.set(id, (entity = {}));
    return entity;
  }

  private stateMessage(id: string, { state }: Entity): OutgoingMessage {
    return { topic: this.topics.state(id), payload: JSON.stringify(state), retain: true };
  }

  private onMessage({ topic, payload, retained }: mqtt.IncomingMessage): void {
    const { topics } = this;
    const text = Buffer.from(payload).toString();
    const levels = topic.split('/');
    if (topic === topics.status) {
      if (text === 'online' && !retained) void this.restore();
    } else if (topic === topics.availability) {
      // The will of an earlier connection can come after this one has said that it is online.
      if (text !== 'online') void this.sayOnline();
    } else if (matches(topics.configs, topic)) {
      const id = levels.at(-2)!;
      if (objectIn(text)?.availability_topic !== topics.availability) {
        // A user has deleted the entity, or another task has taken it over.
        if (this.entities.get(id)?.config?.topic === topic && !retained) this.entities.delete(id);
      } else if (retained && this.entities.size < MAX_ENTITIES) {
        const entity = this.entity(id);
        entity.config ??= entity.announced = { topic, payload: text };
      }
    } else if (retained && this.entities.size < MAX_ENTITIES) {
      this.entity(levels.at(-1)!).state ??= objectIn(text) as Entity['state'];
    }
  }

  private sayOnline(): Promise<void> {
    return this.publishOrWarn([{ topic: this.topics.availability, payload: 'online', retain: true }]);
  }

  /** One entity at a time, since a broker drops the part of a burst that a subscriber cannot take. */
  private async restore(): Promise<void> {
    const turn = ++this.restores;
    await this.sayOnline();
    for (const [id, entity] of this.entities) {
      if (turn !== this.restores || this.context.signal.aborted) return;
      if (!entity.config || !entity.announced || !entity.state) continue;
      await this.publishOrWarn([{ ...entity.config, retain: true }, this.stateMessage(id, entity)]);
    }
  }

  private async publishOrWarn(messages: OutgoingMessage[]): Promise<void> {
    try {
      await this.publisher.publish(messages);
    } catch (error) {
      if (!this.context.signal.aborted)
        this.context.warn(`cannot update Home Assistant: ${(error as Error).message}`);
    }
  }
}

function objectIn(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
