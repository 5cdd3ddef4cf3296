import type { IConnackPacket, MqttClient } from 'mqtt';
import { type Cancel, every, oncePerTurn, systemClock } from '../../platform/clock.js';
import { Queue } from '../../platform/queue.js';
import type { BrokerSettings, OutgoingMessage, Publisher } from '../../api/context.js';
import { Rejection } from '../../platform/failures.js';
import { BrokerConnection, type ClientOptions } from './connection.js';
import { NOT_AUTHORIZED } from './faults.js';
import { encodePublish, joined, MAX_PACKET_BYTES, nextPacketId, sizeOf } from './packets.js';
import { pingerOf } from './ping.js';
import { Suspicion } from './suspicion.js';
import { quoteTopic, topicProblem } from '../../formats/topics.js';

const WINDOW_MESSAGES = 1_000;
const WINDOW_BYTES = 4 * 2 ** 20;
/** The reason codes of MQTT 5 that concern one message, so that sending it again cannot help. */
const REFUSALS: Record<number, string> = {
  131: 'it is not willing to accept it',
  144: 'the topic is not valid there',
  153: 'the payload is not valid there',
};
/** The oldest message gets three checks to be acknowledged, and more if it is large enough to need them on a slow link. */
const OVERDUE = { checkMs: 5_000, checks: 3, bytesPerCheck: 16 * 2 ** 10 };

/** One call of `publish`. It is settled once `unacknowledged` is 0. */
interface Call {
  unacknowledged: number;
  signal: AbortSignal | undefined;
  resolve(): void;
  reject(error: unknown): void;
}

interface Entry {
  message: OutgoingMessage;
  size: number;
  call: Call;
}

/**
 * Publishes in order, through outages, at QoS 1 if the broker has it. Callers bound its memory by awaiting
 * their calls.
 */
export class MqttPublisher implements Publisher {
  private connection: BrokerConnection | undefined;
  private client: MqttClient | undefined;
  private waiting = new Queue<Entry>();
  /** By packet id, oldest first. */
  private readonly inFlight = new Map<number, Entry>();
  private inFlightBytes = 0;
  /** How many were in flight when the broker last hung up. */
  private recalled = 0;
  private lastId = 0;
  /**
   * The broker's own limit on messages in flight. Mosquitto names 20, which would allow only 20 results for each
   * round trip, yet takes any number at QoS 1. So the limit applies only once a broker has hung up beyond it.
   */
  private receiveMaximum = { count: Infinity, isEnforced: false };
  private maxPacketBytes = MAX_PACKET_BYTES;
  private retainAvailable = true;
  /** Set where the broker allows only QoS 0, which has no acknowledgement of its own. */
  private ping: (() => Promise<boolean>) | undefined;
  private readonly suspicion = new Suspicion(systemClock);
  private readonly watched = new WeakSet<AbortSignal>();
  private readonly sendSoon = oncePerTurn(systemClock, () => this.send());
  private stopChecking: Cancel | undefined;
  private toldOfDenial = false;
  private toldOfQos = false;
  private closed = false;

  constructor(
    private readonly settings: BrokerSettings,
    private readonly options: ClientOptions,
  ) {}

  get connected(): boolean {
    return this.client !== undefined;
  }

  /** Connects now, and not at the first `publish`. */
  start(): void {
    if (this.closed) return;
    this.connection ??= new BrokerConnection(
      this.settings,
      { ...this.options, keepaliveSeconds: 30 },
      { onOpen: (client, connack) => this.resume(client, connack), onClose: (silent) => this.recall(silent) },
    );
  }

  publish(messages: readonly OutgoingMessage[], signal?: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (this.closed) throw new Error('the publisher is closed');
      if (messages.length === 0) return resolve();
      const call = { unacknowledged: messages.length, signal, resolve, reject };
      const entries = messages.map((message) => ({ message, size: this.checkedSize(message), call }));
      for (const entry of entries) this.waiting.push(entry);
      if (signal) this.watch(signal);
      this.start();
      this.sendSoon();
    });
  }

  /** Calls that have not been acknowledged fail: await them first. */
  async close(): Promise<void> {
    this.closed = true;
    this.stopChecking?.();
    this.client = undefined;
    this.abandon(() => true, new Error('the publisher is closed'));
    await this.connection?.close();
  }

  private checkedSize(message: OutgoingMessage): number {
    const problem = topicProblem(message.topic);
    if (problem) throw new Rejection(problem);
    const size = sizeOf(message);
    const objection = this.connected && this.objectionTo(message, size);
    if (objection) throw objection;
    if (this.suspicion.isKnownCulprit(message.topic, size)) throw culpritRejection(message.topic, size);
    return size;
  }

  /** Holds a message to the limits that the broker named when it accepted the connection. */
  private objectionTo({ retain }: OutgoingMessage, size: number): Rejection | undefined {
    if (size > this.maxPacketBytes) {
      return new Rejection(`a packet of ${size} bytes is over the broker's limit of ${this.maxPacketBytes}`);
    }
    if (!retain || this.retainAvailable) return undefined;
    return new Rejection(
      'the broker keeps no retained messages: allow them there (in Mosquitto, retain_available), or drop "retain"',
    );
  }

  /** One listener for each signal, since many calls share one. */
  private watch(signal: AbortSignal): void {
    if (this.watched.has(signal)) return;
    this.watched.add(signal);
    signal.addEventListener('abort', () => this.abandon((call) => call.signal === signal, signal.reason));
  }

  private abandon(chosen: (call: Call) => boolean, error: unknown): void {
    for (const { call } of [...this.inFlight.values(), ...this.waiting]) if (chosen(call)) fail(call, error);
    this.requeue([...this.waiting]);
  }

  private requeue(entries: Entry[]): void {
    this.waiting = new Queue();
    for (const entry of entries) if (entry.call.unacknowledged > 0) this.waiting.push(entry);
  }

  private get window(): number {
    if (this.suspicion.oneAtATime) return 1;
    const { count, isEnforced } = this.receiveMaximum;
    return isEnforced ? Math.min(WINDOW_MESSAGES, count) : WINDOW_MESSAGES;
  }

  private send(): void {
    if (!this.client) return;
    const { window } = this;
    const packets: Buffer[] = [];
    while (this.inFlight.size < window && this.inFlightBytes < WINDOW_BYTES) {
      const entry = this.waiting.shift();
      if (!entry) break;
      const objection = this.objectionTo(entry.message, entry.size);
      if (objection) fail(entry.call, objection);
      if (entry.call.unacknowledged === 0) continue;
      this.lastId = nextPacketId(this.lastId, this.inFlight);
      this.inFlight.set(this.lastId, entry);
      this.inFlightBytes += entry.size;
      packets.push(encodePublish(entry.message, this.ping ? 0 : this.lastId, this.connection!.version));
    }
    if (packets.length === 0) return;
    this.client.stream.write(joined(packets));
    if (this.ping) void this.acknowledgeByPing(this.ping);
  }

  private resume(client: MqttClient, { properties }: IConnackPacket): void {
    this.client = client;
    const { count, isEnforced } = this.receiveMaximum;
    const wasRefused = this.recalled > count && !this.connection!.wasUnreachable;
    this.receiveMaximum = {
      count: properties?.receiveMaximum ?? Infinity,
      isEnforced: isEnforced || wasRefused,
    };
    this.maxPacketBytes = properties?.maximumPacketSize ?? MAX_PACKET_BYTES;
    this.retainAvailable = properties?.retainAvailable ?? true;
    this.ping = properties?.maximumQoS === 0 ? pingerOf(client) : undefined;
    if (this.ping) this.warnOfQos0();
    client.on('packetreceive', (packet) => {
      if (packet.cmd !== 'puback' || client !== this.client) return;
      this.acknowledge(packet.messageId!, packet.reasonCode ?? 0);
    });
    this.stopChecking = this.hangUpWhenOverdue(client);

    const oldest = this.waiting.peek();
    if (oldest && this.suspicion.convicts(oldest, this.connection!.wasUnreachable)) {
      fail(oldest.call, culpritRejection(oldest.message.topic, oldest.size));
      this.connection!.forgive();
    }
    this.send();
  }

  private async acknowledgeByPing(ping: () => Promise<boolean>): Promise<void> {
    const { client, lastId: newest } = this;
    if (!(await ping()) || client !== this.client) return;
    for (const id of this.inFlight.keys()) if (this.inFlight.has(newest)) this.acknowledge(id, 0);
  }

  private warnOfQos0(): void {
    if (this.toldOfQos) return;
    this.toldOfQos = true;
    this.options.log(
      'warn',
      `the broker at ${this.connection!.url} allows only QoS 0, so it may drop what is published and not say so: ` +
        'let it use QoS 1 (in Mosquitto, max_qos)',
    );
  }

  /** A broker cluster that is electing a leader may drop a message, and keep the connection open. */
  private hangUpWhenOverdue(client: MqttClient): Cancel {
    let watched: Entry | undefined;
    let checks = 0;
    return every(systemClock, OVERDUE.checkMs, () => {
      const [oldest] = this.inFlight.values();
      checks = oldest === watched ? checks + 1 : 1;
      watched = oldest;
      if (!oldest || checks < OVERDUE.checks + Math.floor(oldest.size / OVERDUE.bytesPerCheck)) return;
      this.recall(true);
      client.stream.destroy();
    });
  }

  /** Takes back what was in flight, to send it again. */
  private recall(silent: boolean): void {
    const unacknowledged = [...this.inFlight.values()];
    this.client = undefined;
    this.stopChecking?.();
    this.inFlight.clear();
    this.inFlightBytes = 0;
    this.recalled = silent ? 0 : unacknowledged.length;
    this.suspicion.connectionEnded(silent ? [] : unacknowledged);
    this.requeue([...unacknowledged, ...this.waiting]);
  }

  private acknowledge(packetId: number, reason: number): void {
    const entry = this.inFlight.get(packetId);
    if (!entry) return;
    this.inFlight.delete(packetId);
    this.inFlightBytes -= entry.size;
    this.suspicion.acknowledged();
    const { call } = entry;
    if (reason >= 128) fail(call, this.refusal(entry, reason));
    else if (call.unacknowledged > 0 && --call.unacknowledged === 0) call.resolve();
    if (this.waiting.length > 0) this.sendSoon();
  }

  private refusal({ message: { topic }, size }: Entry, reason: number): Error {
    const broker = `the broker at ${this.connection!.url}`;
    if (reason === NOT_AUTHORIZED) {
      const message = `the ACL of ${broker} denies publishing to ${quoteTopic(topic)}`;
      if (!this.toldOfDenial) this.options.onFatal(message);
      this.toldOfDenial = true;
      return new Rejection(message);
    }
    const message = `${broker} refused a packet of ${size} bytes to ${quoteTopic(topic)}, with reason code ${reason}`;
    return REFUSALS[reason] ? new Rejection(`${message}: ${REFUSALS[reason]}`) : new Error(message);
  }
}

function fail(call: Call, error: unknown): void {
  call.unacknowledged = 0;
  call.reject(error);
}

function culpritRejection(topic: string, size: number): Rejection {
  return new Rejection(
    `the broker closes the connection on a packet of ${size} bytes to ${quoteTopic(topic)}: ` +
      'it is too large for the broker, or the broker forbids its topic, QoS 1 or retained messages',
  );
}
