import type { IConnackPacket, MqttClient } from 'mqtt';
import { oncePerTurn, systemClock } from '../../platform/clock.js';
import type { BrokerSettings } from '../../api/context.js';
import { BrokerConnection, type ClientOptions } from './connection.js';
import { encodePubacks, encodePublish } from './packets.js';
import { pingerOf } from './ping.js';
import { quoteTopic } from '../../formats/topics.js';
import type { Version } from './version.js';

/** Given this, MQTT.js goes on to the next packet and sends no PUBACK. */
const WITHHOLD_PUBACK = new Error('acknowledged later');
const RETRY_DENIED_MS = 5_000;
/** MQTT 5's reason codes for a kind of filter that the broker lacks. */
const UNSUPPORTED: Record<number, string> = { 158: 'shared subscriptions', 162: 'wildcard subscriptions' };

export interface IncomingMessage {
  topic: string;
  payload: Uint8Array;
  /** It is a replay of a retained message, caused by subscribing. */
  retained: boolean;
  /** 0 at QoS 0. */
  packetId: number;
  /** The broker says that it may have sent this before. */
  dup: boolean;
}

/** One connection's worth of a subscription. */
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
  /**
   * A topic for an empty message that answers whatever is read. A broker that leaves Nagle's algorithm on sends
   * nothing more until TCP has acknowledged, which takes 40 ms while PUBACKs are held back.
   */
  nudgeTopic?: string;
  /** Returns the handler of a new connection's messages. While its promise is pending, nothing more is read. */
  onSession(session: MqttSession): (message: IncomingMessage) => void | Promise<void>;
  onSubscribed(subscribed: boolean): void;
  /** The broker granted a filter only QoS 0. */
  onDowngrade?(filter: string): void;
}

/** Subscribes at QoS 1, through outages, and leaves it to the caller when to acknowledge. */
export class MqttSubscriber {
  private readonly connection: BrokerConnection;

  constructor(
    settings: BrokerSettings,
    private readonly options: SubscriberOptions,
  ) {
    this.connection = new BrokerConnection(
      settings,
      { ...options, keepaliveSeconds: 30 },
      {
        onClient: (client) => this.awaitSession(client),
        onOpen: (client, connack) => void this.subscribe(client, connack),
        onClose: () => options.onSubscribed(false),
      },
    );
  }

  close(): Promise<void> {
    return this.connection.close();
  }

  private awaitSession(client: MqttClient): void {
    client.once('packetreceive', (packet) => {
      const accepted = packet.cmd === 'connack' && !packet.returnCode && !packet.reasonCode;
      if (accepted) this.receive(client, packet.sessionPresent);
    });
  }

  private receive(client: MqttClient, resumed: boolean): void {
    const isOpen = (): boolean => client.stream.writable && !client.disconnecting;
    const ping = pingerOf(client);
    const { nudgeTopic: topic } = this.options;
    if (topic) {
      const nudge = encodePublish({ topic, payload: '' }, 0, this.connection.version);
      client.stream.on(
        'data',
        oncePerTurn(systemClock, () => isOpen() && client.stream.write(nudge)),
      );
    }
    const handle = this.options.onSession({
      resumed,
      version: this.connection.version,
      get open() {
        return isOpen();
      },
      acknowledge(packetIds) {
        if (packetIds.length > 0 && isOpen()) client.stream.write(encodePubacks(packetIds));
      },
      roundTrip: () => (isOpen() ? ping() : Promise.resolve(false)),
    });
    client.handleMessage = ({ topic, payload, retain, qos, messageId, dup }, next) => {
      if (client.disconnecting) return next(WITHHOLD_PUBACK);
      const packetId = qos === 1 ? messageId! : 0;
      const busy = handle({ topic, payload: payload as Buffer, retained: retain, packetId, dup });
      if (!busy) return next(WITHHOLD_PUBACK);
      // If the connection ends meanwhile, the broker repeats the rest on the next one.
      void busy.then(() => isOpen() && next(WITHHOLD_PUBACK));
    };
  }

  private async subscribe(client: MqttClient, { properties }: IConnackPacket): Promise<void> {
    const { filters, staleFilters = [] } = this.options;
    // A broker that has said so hangs up on such a filter.
    const shared = filters.find((filter) => filter.startsWith('$share/'));
    if (shared && properties?.sharedSubscriptionAvailable === false) return this.refuse(shared, 158);

    const unsubscribed =
      staleFilters.length > 0 && client.unsubscribeAsync([...staleFilters]).catch(() => {});
    const granted = await Promise.all(filters.map((filter) => this.subscribeTo(client, filter)));
    await unsubscribed;
    if (!client.connected) return;
    if (granted.every(Boolean)) return this.options.onSubscribed(true);
    // Starting again notices an ACL that has been put right.
    setTimeout(() => client.stream.destroy(), RETRY_DENIED_MS).unref();
  }

  private subscribeTo(client: MqttClient, filter: string): Promise<boolean> {
    return new Promise((resolve) => {
      client.subscribe(filter, { qos: 1 }, (error, _granted, suback) => {
        const code = suback?.granted[0] as number | undefined;
        if (error && code !== undefined) this.refuse(filter, code);
        if (code === 0) this.options.onDowngrade?.(filter);
        resolve(!error);
      });
    });
  }

  private refuse(filter: string, code: number): void {
    const cause = UNSUPPORTED[code] ? `it has no ${UNSUPPORTED[code]}` : 'see its ACL';
    const denial = `denies subscribing to ${quoteTopic(filter)}: ${cause}`;
    this.connection.fail(`the broker at ${this.connection.url} ${denial}`);
  }
}
