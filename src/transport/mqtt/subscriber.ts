import type { IConnackPacket } from 'mqtt-packet';
import { isShared, quoteTopic } from '../../formats/topics.js';
import type { BrokerSettings } from '../../api/context.js';
import type { MqttClient } from './client.js';
import { BrokerConnection, type ClientOptions } from './connection.js';
import { FIRST_FAILURE_CODE } from './faults.js';
import { encodePubacks, type Version } from './packets.js';
import { type Backlog, WithheldDetector } from './withheld.js';

const RETRY_DENIED_MS = 5_000;
/** MQTT 5's reason codes for a kind of filter that the broker lacks. */
const UNSUPPORTED: Record<number, string> = { 158: 'shared subscriptions', 162: 'wildcard subscriptions' };

export interface IncomingMessage {
  topic: string;
  payload: Uint8Array;
  /** The broker sent this retained message because of the subscription, not because it was just published. */
  retained: boolean;
  /** 0 at QoS 0. */
  packetId: number;
  /** The broker says that it may have sent this before. */
  dup: boolean;
}

/** A subscription for the length of one connection. */
export interface MqttSession {
  /** The broker kept the session, so it will repeat what was not acknowledged. */
  readonly resumed: boolean;
  readonly version: Version;
  readonly open: boolean;
  /** Does nothing once the connection has ended. */
  acknowledge(packetIds: readonly number[]): void;
  /** Resolves to true once the broker has read all that was sent so far, or to false if the connection ends first. */
  roundTrip(): Promise<boolean>;
}

export interface SubscriberOptions extends ClientOptions {
  filters: readonly string[];
  /** Filters that a persistent session may still have, and should lose. */
  staleFilters?: readonly string[];
  persistent?: boolean;
  /** See `MqttClient.nudgeAt`. A subscriber needs it, since it holds its PUBACKs back. */
  nudgeTopic?: string;
  /** Returns the handler of a new connection's messages. While the handler's promise is pending, nothing more is read. */
  onSession(session: MqttSession): (message: IncomingMessage) => void | Promise<void>;
  onSubscribed(subscribed: boolean): void;
  /** The broker granted a filter only QoS 0. */
  onDowngrade?(filter: string): void;
  /** A persistent session was so far behind that the broker may have dropped messages. */
  onOverflow?(): void;
}

/** Subscribes at QoS 1, through outages, and leaves it to the caller when to acknowledge. */
export class MqttSubscriber {
  private readonly connection: BrokerConnection;
  /** The backlog of the connection that the next one takes over. */
  private backlog: Backlog | undefined;

  constructor(
    settings: BrokerSettings,
    private readonly options: SubscriberOptions,
  ) {
    this.connection = new BrokerConnection(
      settings,
      { ...options, keepaliveSeconds: 30 },
      {
        onOpen: (client, connack) => {
          this.beginSession(client, connack.sessionPresent);
          void this.subscribe(client, connack);
        },
        onClose: () => options.onSubscribed(false),
      },
    );
  }

  close(): Promise<void> {
    return this.connection.close();
  }

  private beginSession(client: MqttClient, resumed: boolean): void {
    const { nudgeTopic } = this.options;
    if (nudgeTopic) client.nudgeAt(nudgeTopic);
    const withheld = this.watchForWithheld(client);
    const handle = this.options.onSession({
      resumed,
      version: client.version,
      get open() {
        return client.isOpen;
      },
      acknowledge(packetIds) {
        if (packetIds.length > 0) client.write(encodePubacks(packetIds));
      },
      roundTrip: () => withheld?.track(client.ping()) ?? client.ping(),
    });
    client.onMessage = ({ topic, payload, retain, qos, messageId, dup }) => {
      const packetId = qos === 1 ? messageId! : 0;
      if (withheld && !withheld.admits(packetId)) return;
      return handle({ topic, payload: payload as Buffer, retained: retain, packetId, dup });
    };
  }

  /** Only a persistent session under MQTT 5 has enough messages in flight for any to be withheld. */
  private watchForWithheld(client: MqttClient): WithheldDetector | undefined {
    if (!this.options.persistent || client.version !== 5) return undefined;
    const onWithheld = (): void => {
      this.backlog = detector.backlog;
      this.connection.takeOver();
    };
    const detector = new WithheldDetector(
      { onWithheld, onOverflow: () => this.options.onOverflow?.() },
      this.backlog,
    );
    this.backlog = undefined;
    void client.ended.then(detector.close);
    return detector;
  }

  private async subscribe(client: MqttClient, { properties }: IConnackPacket): Promise<void> {
    const { filters, staleFilters = [] } = this.options;
    // A broker that has announced that it lacks shared subscriptions hangs up on such a filter.
    const shared = filters.find(isShared);
    if (shared && properties?.sharedSubscriptionAvailable === false) return this.refuse(shared, 158);

    const unsubscribed = staleFilters.length > 0 && client.unsubscribe(staleFilters);
    const granted = await Promise.all(filters.map((filter) => this.subscribeTo(client, filter)));
    await unsubscribed;
    if (!client.isOpen) return;
    if (granted.every(Boolean)) return this.options.onSubscribed(true);
    // Reconnect later, in case the ACL has been corrected.
    setTimeout(() => client.destroy(), RETRY_DENIED_MS).unref();
  }

  private async subscribeTo(client: MqttClient, filter: string): Promise<boolean> {
    const code = await client.subscribe(filter, 1);
    if (code === undefined) return false;
    if (code === 0) this.options.onDowngrade?.(filter);
    if (code >= FIRST_FAILURE_CODE) this.refuse(filter, code);
    return code < FIRST_FAILURE_CODE;
  }

  private refuse(filter: string, code: number): void {
    const cause = UNSUPPORTED[code] ? `it has no ${UNSUPPORTED[code]}` : 'see its ACL';
    const denial = `denies subscribing to ${quoteTopic(filter)}: ${cause}`;
    this.connection.fail(`the broker at ${this.connection.url} ${denial}`);
  }
}
