import type { MqttClient } from 'mqtt';
import { oncePerTurn, systemClock, type Cancel } from '../../platform/clock.js';
import type { BrokerSettings } from '../../topology/context.js';
import type { Bus, BusListener, OpenBus } from '../bus.js';
import { Connection, type ClientOptions } from './connection.js';
import { NOT_AUTHORIZED, reasonOf } from './faults.js';
import { encodePublish, joined } from './packets.js';

const MAX_BUFFERED_BYTES = 8 * 2 ** 20;
const PROBE = Buffer.from('\0freshet probe\0');
const PROBE_EVERY_MS = 500;
const PROBES_BEFORE_DENIAL = 6;

export interface BusOptions extends ClientOptions {
  /**
   * For a broker that leaves Nagle's algorithm on, as Mosquitto does by default. It holds a small message back
   * until TCP has acknowledged the one before, which takes 40 ms unless we have something to send.
   */
  nudge: boolean;
}

/** A bus at QoS 0 with a clean session. */
export function mqttBus(settings: BrokerSettings, options: BusOptions): OpenBus {
  return (listener) => new MqttBus(settings, options, listener);
}

class MqttBus implements Bus {
  connected = false;
  private readonly connection: Connection;
  private client: MqttClient | undefined;
  private everConnected = false;
  private cancelProbe: Cancel | undefined;
  private packets: Buffer[] = [];
  private packetBytes = 0;
  private owesNudge = false;
  private readonly flushSoon = oncePerTurn(systemClock, () => this.flush());
  // One turn later than a flush, since the reply to a message is often deferred too.
  private readonly nudgeSoon = oncePerTurn(systemClock, this.flushSoon);

  constructor(
    settings: BrokerSettings,
    private readonly options: BusOptions,
    private readonly listener: BusListener,
  ) {
    this.connection = new Connection(
      settings,
      { ...options, keepaliveSeconds: 10 },
      { onOpen: (client) => this.subscribe(client), onClose: () => this.forgetClient() },
    );
  }

  publish(topic: string, payload: Uint8Array): void {
    if (!this.connected || this.client!.stream.writableLength + this.packetBytes > MAX_BUFFERED_BYTES) return;
    const packet = encodePublish({ topic, payload }, 0, this.connection.version);
    this.packets.push(packet);
    this.packetBytes += packet.length;
    this.flushSoon();
  }

  close(): Promise<void> {
    this.flush();
    this.forgetClient();
    return this.connection.close();
  }

  private flush(): void {
    if (this.packets.length > 0) this.client?.stream.write(joined(this.packets));
    else if (this.owesNudge && this.connected && this.client?.stream.writableLength === 0) {
      const nudge = { topic: `${this.listener.topic}/nudge`, payload: '' };
      this.client.stream.write(encodePublish(nudge, 0, this.connection.version));
    }
    this.packets = [];
    this.packetBytes = 0;
    this.owesNudge = false;
  }

  private forgetClient(): void {
    this.connected = false;
    this.client = undefined;
    // They are encoded for this connection's version.
    this.packets = [];
    this.cancelProbe?.();
  }

  private subscribe(client: MqttClient): void {
    this.client = client;
    if (this.options.nudge) {
      // Whatever was read: an unacknowledged PINGRESP holds the next message back too.
      client.stream.on('data', () => {
        this.owesNudge = true;
        this.nudgeSoon();
      });
    }
    client.on('message', (_topic, payload) => {
      if (client === this.client) this.receive(payload);
    });
    client.subscribe(this.listener.topic, { qos: 0 }, (error, _granted, suback) => {
      if (client !== this.client) return;
      if (!error) return this.probe(client, 0);
      if (suback) this.deny(client, 'subscribing to');
    });
  }

  /** Under MQTT 3.1.1 a broker may grant and acknowledge what its ACL denies. Only an echo is proof. */
  private probe(client: MqttClient, unanswered: number): void {
    if (unanswered >= PROBES_BEFORE_DENIAL && !this.everConnected) {
      return this.deny(client, 'publishing or subscribing to');
    }
    client.publish(this.listener.topic, PROBE, { qos: 1 }, (error) => {
      if (client !== this.client || this.connected) return;
      if (reasonOf(error) === NOT_AUTHORIZED) return this.deny(client, 'publishing to');
      if (unanswered === PROBES_BEFORE_DENIAL) {
        this.options.log(
          'warn',
          `the broker at ${this.connection.url} delivers nothing: has its ACL changed?`,
        );
      }
      this.cancelProbe = systemClock.after(PROBE_EVERY_MS, () => this.probe(client, unanswered + 1));
    });
  }

  private deny(client: MqttClient, action: string): void {
    // Starting again notices an ACL that has been put right.
    this.cancelProbe = systemClock.after(5_000, () => client.stream.destroy());
    this.connection.fail(
      `the ACL of the broker at ${this.connection.url} denies ${action} ${this.listener.topic}: ` +
        'let this user read and write freshet/#',
    );
  }

  private receive(payload: Buffer): void {
    if (payload.length !== PROBE.length || !PROBE.equals(payload)) return this.listener.onMessage(payload);
    if (this.connected) return;
    this.cancelProbe?.();
    this.connected = this.everConnected = true;
    this.listener.onConnect();
  }
}
