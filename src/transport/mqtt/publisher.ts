import type { IConnackPacket } from 'mqtt-packet';
import { type Cancel, every, oncePerTurn, systemClock } from '../../platform/clock.js';
import { Rejection } from '../../platform/errors.js';
import { Queue } from '../../platform/queue.js';
import { quoteTopic, topicProblem } from '../../formats/topics.js';
import type { BrokerSettings, OutgoingMessage, Publisher } from '../../api/context.js';
import type { MqttClient } from './client.js';
import { BrokerConnection, type ClientOptions } from './connection.js';
import { FIRST_FAILURE_CODE, NOT_AUTHORIZED } from './faults.js';
import { HangUpTracker } from './hang-ups.js';
import { InFlight } from './in-flight.js';
import { encodePublish, joined, MAX_PACKET_BYTES, sizeOf } from './packets.js';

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
  private readonly inFlight = new InFlight<Entry>(WINDOW_MESSAGES);
  private inFlightBytes = 0;
  /** Empty unless the last connection ended because the broker hung up. */
  private inFlightAtHangUp: Entry[] = [];
  /** Most sinks have one topic, which need not be checked for every result. */
  private lastValidTopic: string | symbol = Symbol('none');
  /**
   * Mosquitto announces a Receive Maximum of 20, which would allow only 20 results for each round trip, yet takes
   * any number at QoS 1. So that limit applies only once a broker has hung up while it was exceeded.
   */
  private keepsToReceiveMaximum = false;
  /** What the broker announced when it accepted the connection. */
  private limits: NonNullable<IConnackPacket['properties']> = {};
  private readonly hangUps = new HangUpTracker();
  private readonly watched = new WeakSet<AbortSignal>();
  private readonly sendSoon = oncePerTurn(systemClock, () => this.send());
  private stopChecking: Cancel | undefined;
  private reportedDenial = false;
  private reportedQos0 = false;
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
      {
        onOpen: (client, connack) => this.resume(client, connack),
        onClose: (timedOut) => this.requeueInFlight(timedOut),
      },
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

  /** Fails the calls that have not been acknowledged, so await them first. */
  async close(): Promise<void> {
    this.closed = true;
    this.stopChecking?.();
    this.client = undefined;
    this.abandon(() => true, new Error('the publisher is closed'));
    await this.connection?.close();
  }

  private checkedSize(message: OutgoingMessage): number {
    if (message.topic !== this.lastValidTopic) {
      const problem = topicProblem(message.topic);
      if (problem) throw new Rejection(problem);
      this.lastValidTopic = message.topic;
    }
    const size = sizeOf(message);
    const rejection = this.connected && this.checkLimits(message, size);
    if (rejection) throw rejection;
    if (this.hangUps.isKnownPoison(message.topic, size)) throw poisonRejection(message.topic, size);
    return size;
  }

  private checkLimits({ retain }: OutgoingMessage, size: number): Rejection | undefined {
    const { maximumPacketSize = MAX_PACKET_BYTES, retainAvailable = true } = this.limits;
    if (size > maximumPacketSize) {
      return new Rejection(`a packet of ${size} bytes is over the broker's limit of ${maximumPacketSize}`);
    }
    if (!retain || retainAvailable) return undefined;
    return new Rejection(
      'the broker keeps no retained messages: allow them there (in Mosquitto, retain_available), or drop "retain"',
    );
  }

  /** Adds only one listener to a signal, since many calls share it. */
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

  private send(): void {
    const { client } = this;
    if (!client) return;
    const { receiveMaximum = Infinity, maximumQoS } = this.limits;
    const brokerWindow = this.keepsToReceiveMaximum ? receiveMaximum : Infinity;
    const window = Math.min(WINDOW_MESSAGES, brokerWindow, this.hangUps.search.limit);
    const packets: Buffer[] = [];
    while (this.inFlight.size < window && this.inFlightBytes < WINDOW_BYTES) {
      const entry = this.waiting.shift();
      if (!entry) break;
      const rejection = this.checkLimits(entry.message, entry.size);
      if (rejection) fail(entry.call, rejection);
      if (entry.call.unacknowledged === 0) continue;
      const packetId = this.inFlight.add(entry);
      this.inFlightBytes += entry.size;
      packets.push(encodePublish(entry.message, maximumQoS === 0 ? 0 : packetId, client.version));
    }
    if (packets.length === 0) return;
    client.write(joined(packets));
    if (maximumQoS === 0) void this.acknowledgeByPing(client, this.inFlight.lastId);
  }

  private resume(client: MqttClient, { properties = {} }: IConnackPacket): void {
    const suspects = this.connection!.wasUnreachable ? [] : this.inFlightAtHangUp;
    this.inFlightAtHangUp = [];
    this.keepsToReceiveMaximum ||= suspects.length > (this.limits.receiveMaximum ?? Infinity);
    const poison = this.hangUps.onReconnect(suspects);
    if (poison) {
      fail(poison.call, poisonRejection(poison.message.topic, poison.size));
      this.connection!.resetBackoff();
    }

    this.client = client;
    this.limits = properties;
    if (properties.maximumQoS === 0) this.warnOfQos0();
    client.onPuback = (packetId, reason) => this.acknowledge(packetId, reason);
    this.stopChecking = this.timeOutWhenOverdue(client);
    this.send();
  }

  /** QoS 0 has no acknowledgement, but an answered ping shows that the broker has read all that came before it. */
  private async acknowledgeByPing(client: MqttClient, newestId: number): Promise<void> {
    if (!(await client.ping()) || client !== this.client) return;
    const ids = this.inFlight.entries().map(({ id }) => id);
    for (const id of ids.slice(0, ids.indexOf(newestId) + 1)) this.acknowledge(id, 0);
  }

  private warnOfQos0(): void {
    if (this.reportedQos0) return;
    this.reportedQos0 = true;
    this.options.log(
      'warn',
      `the broker at ${this.connection!.url} allows only QoS 0, so it may drop what is published and not say so: ` +
        'let it use QoS 1 (in Mosquitto, max_qos)',
    );
  }

  /** A broker cluster that is electing a leader may drop a message, and keep the connection open. */
  private timeOutWhenOverdue(client: MqttClient): Cancel {
    let watched: Entry | undefined;
    let checks = 0;
    return every(systemClock, OVERDUE.checkMs, () => {
      const [oldest] = this.inFlight.values();
      checks = oldest === watched ? checks + 1 : 1;
      watched = oldest;
      if (!oldest || checks < OVERDUE.checks + Math.floor(oldest.size / OVERDUE.bytesPerCheck)) return;
      client.timeOut();
    });
  }

  private requeueInFlight(timedOut: boolean): void {
    const unacknowledged = this.inFlight.values();
    this.client = undefined;
    this.stopChecking?.();
    this.inFlight.clear();
    this.inFlightBytes = 0;
    this.inFlightAtHangUp = timedOut ? [] : unacknowledged;
    this.requeue([...unacknowledged, ...this.waiting]);
  }

  private acknowledge(packetId: number, reason: number): void {
    const entry = this.inFlight.take(packetId);
    if (!entry) return;
    this.inFlightBytes -= entry.size;
    this.hangUps.search.onSuccess();
    const { call } = entry;
    if (reason >= FIRST_FAILURE_CODE) fail(call, this.refusal(entry, reason));
    else if (call.unacknowledged > 0 && --call.unacknowledged === 0) call.resolve();
    if (this.waiting.length > 0) this.sendSoon();
  }

  private refusal({ message: { topic }, size }: Entry, reason: number): Error {
    const broker = `the broker at ${this.connection!.url}`;
    if (reason === NOT_AUTHORIZED) {
      const message = `the ACL of ${broker} denies publishing to ${quoteTopic(topic)}`;
      if (!this.reportedDenial) this.options.onFatal(message);
      this.reportedDenial = true;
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

function poisonRejection(topic: string, size: number): Rejection {
  return new Rejection(
    `the broker closes the connection on a packet of ${size} bytes to ${quoteTopic(topic)}: ` +
      'it is too large for the broker, or the broker forbids its topic, QoS 1 or retained messages',
  );
}
