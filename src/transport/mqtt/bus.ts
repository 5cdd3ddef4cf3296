import type { IConnackPacket, MqttClient } from 'mqtt';
import { oncePerTurn, systemClock, type Cancel } from '../../platform/clock.js';
import type { BrokerSettings } from '../../api/context.js';
import type { Bus, BusListener, OpenBus } from '../bus.js';
import { BrokerConnection, type ClientOptions } from './connection.js';
import { NOT_AUTHORIZED, reasonOf } from './faults.js';
import { Fragmenter, Reassembler } from './fragments.js';
import { PacketSizeSearch } from './packet-size.js';
import { encodePublish, joined, sizeOf } from './packets.js';

const MAX_BUFFERED_BYTES = 8 * 2 ** 20;
/** The bus sends this to itself. With padding after it, it tests a packet size. */
const PROBE = Buffer.from('\0freshet probe\0');
const PROBE_EVERY_MS = 500;
const PROBES_BEFORE_DENIAL = 6;

export interface BusOptions extends ClientOptions {
  /**
   * For a broker that leaves Nagle's algorithm on, as Mosquitto does by default. It holds a small message back
   * until TCP has acknowledged the one before, which takes 40 ms unless we have something to send.
   */
  nudge: boolean;
  /** The broker is known to pass packets of any size that the bus sends. */
  unlimited?: boolean;
}

/** A bus at QoS 0 with a clean session. A message that the broker might not pass whole goes in fragments. */
export function mqttBus(settings: BrokerSettings, options: BusOptions): OpenBus {
  return (listener) => new MqttBus(settings, options, listener);
}

class MqttBus implements Bus {
  connected = false;
  private readonly connection: BrokerConnection;
  private client: MqttClient | undefined;
  private everConnected = false;
  private cancelProbe: Cancel | undefined;
  private packets: Buffer[] = [];
  private packetBytes = 0;
  private owesNudge = false;
  private probeQos: 0 | 1 = 1;
  private readonly packetSize = new PacketSizeSearch(systemClock);
  private readonly fragmenter = new Fragmenter();
  private readonly reassembler = new Reassembler();
  private readonly flushSoon = oncePerTurn(systemClock, () => this.flush());
  // One turn later than a flush, since the reply to a message is often deferred too.
  private readonly nudgeSoon = oncePerTurn(systemClock, this.flushSoon);

  constructor(
    settings: BrokerSettings,
    private readonly options: BusOptions,
    private readonly listener: BusListener,
  ) {
    this.connection = new BrokerConnection(
      settings,
      { ...options, keepaliveSeconds: 10 },
      { onOpen: (client, connack) => this.subscribe(client, connack), onClose: () => this.forgetClient() },
    );
  }

  publish(topic: string, payload: Uint8Array): void {
    if (!this.connected || this.client!.stream.writableLength + this.packetBytes > MAX_BUFFERED_BYTES) return;
    const room = this.options.unlimited ? Infinity : this.packetSize.bytes - sizeOf({ topic, payload: '' });
    for (const fragment of this.fragmenter.split(payload, room)) this.enqueue(topic, fragment);
    if (payload.length > room) this.probeLargerSize();
  }

  close(): Promise<void> {
    this.flush();
    this.forgetClient();
    return this.connection.close();
  }

  private enqueue(topic: string, payload: Uint8Array): void {
    const packet = encodePublish({ topic, payload }, 0, this.connection.version);
    this.packets.push(packet);
    this.packetBytes += packet.length;
    this.flushSoon();
  }

  private probeLargerSize(): void {
    const bytes = this.packetSize.nextProbe();
    if (bytes) this.enqueue(this.listener.topic, Buffer.concat([PROBE], bytes));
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

  private subscribe(client: MqttClient, { properties }: IConnackPacket): void {
    this.client = client;
    this.packetSize.restart(properties?.maximumPacketSize);
    this.probeQos = properties?.maximumQoS === 0 ? 0 : 1;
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
    client.publish(this.listener.topic, PROBE, { qos: this.probeQos }, (error) => {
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
    if (payload[0] === PROBE[0] && PROBE.equals(payload.subarray(0, PROBE.length)))
      return this.onEcho(payload.length);
    const message = this.reassembler.add(payload);
    if (message) this.listener.onMessage(message);
  }

  private onEcho(bytes: number): void {
    this.packetSize.onEcho(bytes);
    if (this.connected) return;
    this.cancelProbe?.();
    this.connected = this.everConnected = true;
    this.listener.onConnect();
  }
}
