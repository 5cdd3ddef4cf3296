import type { IConnackPacket } from 'mqtt-packet';
import { oncePerTurn, systemClock, type Cancel } from '../../platform/clock.js';
import type { BrokerSettings } from '../../api/context.js';
import type { Bus, BusListener, OpenBus } from '../bus.js';
import type { MqttClient } from './client.js';
import { BrokerConnection, type ClientOptions } from './connection.js';
import { FIRST_FAILURE_CODE, NOT_AUTHORIZED } from './faults.js';
import { Fragmenter, Reassembler } from './fragments.js';
import { PacketSizeSearch } from './packet-size.js';
import { encodePublish, joined, sizeOf } from './packets.js';

const MAX_BUFFERED_BYTES = 8 * 2 ** 20;
/** The bus sends this to itself to test its subscription and, with padding, a packet size. */
const PROBE = Buffer.from('\0freshet probe\0');
/** Nobody subscribes to it. It is short, since nudges are most of a quiet node's packets. */
const NUDGE_TOPIC = 'freshet/_/-';
const PROBE_EVERY_MS = 500;
const PROBES_BEFORE_DENIAL = 6;
const RETRY_DENIED_MS = 5_000;

export interface BusOptions extends ClientOptions {
  /** The broker may leave Nagle's algorithm on. See `MqttClient.nudgeAt`. */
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
  private readonly packetSize = new PacketSizeSearch(systemClock);
  private readonly fragmenter = new Fragmenter();
  private readonly reassembler = new Reassembler();
  private readonly flushSoon = oncePerTurn(systemClock, () => this.flush());

  constructor(
    settings: BrokerSettings,
    private readonly options: BusOptions,
    private readonly listener: BusListener,
  ) {
    this.connection = new BrokerConnection(
      settings,
      { ...options, keepaliveSeconds: 10 },
      {
        onOpen: (client, connack) => void this.subscribe(client, connack),
        onClose: () => this.forgetClient(),
      },
    );
  }

  publish(topic: string, payload: Uint8Array): void {
    if (!this.connected || this.client!.bufferedBytes + this.packetBytes > MAX_BUFFERED_BYTES) return;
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
    const packet = encodePublish({ topic, payload }, 0, this.client!.version);
    this.packets.push(packet);
    this.packetBytes += packet.length;
    this.flushSoon();
  }

  private probeLargerSize(): void {
    const bytes = this.packetSize.nextProbe();
    if (bytes) this.enqueue(this.listener.topic, Buffer.concat([PROBE], bytes));
  }

  private flush(): void {
    if (this.packets.length > 0) this.client?.write(joined(this.packets));
    this.packets = [];
    this.packetBytes = 0;
  }

  private forgetClient(): void {
    this.connected = false;
    this.client = undefined;
    // These packets were encoded for the old connection's version of MQTT.
    this.packets = [];
    this.cancelProbe?.();
  }

  private async subscribe(client: MqttClient, { properties }: IConnackPacket): Promise<void> {
    this.client = client;
    this.packetSize.restart(properties?.maximumPacketSize);
    client.onMessage = ({ payload }) => this.receive(payload as Buffer);
    const code = await client.subscribe(this.listener.topic, 0);
    if (code === undefined || !client.isOpen) return;
    if (code >= FIRST_FAILURE_CODE) return this.deny(client, 'subscribing to');
    await this.probe(client, properties?.maximumQoS !== 0, 0);
  }

  /** Under MQTT 3.1.1 a broker may grant and acknowledge what its ACL denies. Only an echo is proof of access. */
  private async probe(client: MqttClient, hasQos1: boolean, unanswered: number): Promise<void> {
    if (unanswered >= PROBES_BEFORE_DENIAL && !this.everConnected) {
      return this.deny(client, 'publishing or subscribing to');
    }
    const { topic } = this.listener;
    const reason = hasQos1 ? await client.publish(topic, PROBE) : this.enqueue(topic, PROBE);
    if (!client.isOpen || this.connected) return;
    if (reason === NOT_AUTHORIZED) return this.deny(client, 'publishing to');
    if (unanswered === PROBES_BEFORE_DENIAL) {
      this.options.log('warn', `the broker at ${this.connection.url} delivers nothing: has its ACL changed?`);
    }
    this.cancelProbe = systemClock.after(
      PROBE_EVERY_MS,
      () => void this.probe(client, hasQos1, unanswered + 1),
    );
  }

  private deny(client: MqttClient, action: string): void {
    // Reconnect later, in case the ACL has been corrected.
    this.cancelProbe = systemClock.after(RETRY_DENIED_MS, () => client.destroy());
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
    if (this.options.nudge) this.client?.nudgeAt(NUDGE_TOPIC);
    this.listener.onConnect();
  }
}
