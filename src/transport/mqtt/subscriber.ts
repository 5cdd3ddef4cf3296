import type { MqttClient } from 'mqtt';
import type { BrokerSettings } from '../../topology/context.js';
import { Connection, type ClientOptions } from './connection.js';
import { encodePubacks } from './packets.js';
import { quoteTopic } from './topics.js';

/** Given this, MQTT.js goes on to the next packet and sends no PUBACK. */
const WITHHOLD_PUBACK = new Error('acknowledged later');
const RETRY_DENIED_MS = 5_000;

export interface IncomingMessage {
  topic: string;
  payload: Uint8Array;
  /** It is a replay of a retained message, caused by subscribing. */
  retained: boolean;
  /** 0 at QoS 0. */
  packetId: number;
}

/** One connection's worth of a subscription. */
export interface MqttSession {
  /** The broker kept the session, so it will repeat what was not acknowledged. */
  readonly resumed: boolean;
  readonly open: boolean;
  /** Does nothing once the connection has ended. */
  acknowledge(packetIds: readonly number[]): void;
}

export interface SubscriberOptions extends ClientOptions {
  filters: readonly string[];
  /** Filters that a persistent session may still have, and should lose. */
  staleFilters?: readonly string[];
  persistent?: boolean;
  /** Returns the handler of a new connection's messages. While its promise is pending, nothing more is read. */
  onSession(session: MqttSession): (message: IncomingMessage) => void | Promise<void>;
  onSubscribed(subscribed: boolean): void;
}

/** Subscribes at QoS 1, through outages, and leaves it to the caller when to acknowledge. */
export class MqttSubscriber {
  private readonly connection: Connection;

  constructor(
    settings: BrokerSettings,
    private readonly options: SubscriberOptions,
  ) {
    this.connection = new Connection(
      settings,
      { ...options, keepaliveSeconds: 30 },
      {
        onClient: (client) => this.awaitSession(client),
        onOpen: (client) => void this.subscribe(client),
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
    const handle = this.options.onSession({
      resumed,
      get open() {
        return isOpen();
      },
      acknowledge(packetIds) {
        if (packetIds.length > 0 && isOpen()) client.stream.write(encodePubacks(packetIds));
      },
    });
    client.handleMessage = ({ topic, payload, retain, qos, messageId }, next) => {
      if (client.disconnecting) return next(WITHHOLD_PUBACK);
      const packetId = qos === 1 ? messageId! : 0;
      const busy = handle({ topic, payload: payload as Buffer, retained: retain, packetId });
      if (!busy) return next(WITHHOLD_PUBACK);
      // If the connection ends meanwhile, the broker repeats the rest on the next one.
      void busy.then(() => isOpen() && next(WITHHOLD_PUBACK));
    };
  }

  private async subscribe(client: MqttClient): Promise<void> {
    const { filters, staleFilters = [] } = this.options;
    if (staleFilters.length > 0) client.unsubscribe([...staleFilters], () => {});
    const granted = await Promise.all(filters.map((filter) => this.subscribeTo(client, filter)));
    if (!client.connected) return;
    if (granted.every(Boolean)) return this.options.onSubscribed(true);
    // Starting again notices an ACL that has been put right.
    setTimeout(() => client.stream.destroy(), RETRY_DENIED_MS).unref();
  }

  private subscribeTo(client: MqttClient, filter: string): Promise<boolean> {
    return new Promise((resolve) => {
      client.subscribe(filter, { qos: 1 }, (error, _granted, suback) => {
        if (error && suback) {
          const denial = `denies subscribing to ${quoteTopic(filter)}: see its ACL`;
          this.connection.fail(`the broker at ${this.connection.url} ${denial}`);
        }
        resolve(!error);
      });
    });
  }
}
