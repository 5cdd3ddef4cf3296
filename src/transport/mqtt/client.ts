// One network connection to a broker, from CONNECT to its end. The client never reconnects, queues, resends or
// acknowledges a message by itself: its owner does, a batch at a time.
import { createRequire } from 'node:module';
import { connect as connectTcp, isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import { connect as connectTls } from 'node:tls';
import { generate, type IConnackPacket, type Packet, writeToStream } from 'mqtt-packet';
import type { IPubackPacket, IPublishPacket, ISubackPacket } from 'mqtt-packet';
import type * as Ws from 'ws';
import { type Cancel, every, oncePerTurn, systemClock, within } from '../../platform/clock.js';
import { Queue } from '../../platform/queue.js';
import type { BrokerSettings, OutgoingMessage } from '../../api/context.js';
import { ConnectionRefused } from './faults.js';
import { packetReader } from './packet-reader.js';
import { encodePublish, nextPacketId, type Version } from './packets.js';

const CONNECT_TIMEOUT_MS = 10_000;
const DISCONNECT_TIMEOUT_MS = 1_000;
/** A paused client reads this much further, because a socket reports its end only after the data before it. */
const MAX_READ_AHEAD_BYTES = 64 * 1024;
/** A read's results leave within this many turns of the event loop: one each for the log, the sink and the client. */
const TURNS_TO_RESULTS = 3;
/** Receive Maximum is the most that MQTT allows. Mosquitto drops what exceeds it and its queue, 1,000 by default. */
const PERSISTENT_SESSION = { sessionExpiryInterval: 0xffff_ffff, receiveMaximum: 65_535 };

// mqtt-packet's documented switch for a cache of 65,536 buffers, which only rare packets would use here.
Object.assign(writeToStream, { cacheNumbers: false });

export interface ConnectOptions {
  version: Version;
  clientId: string;
  keepaliveSeconds: number;
  persistent?: boolean;
  will?: OutgoingMessage;
}

export class MqttClient {
  readonly version: Version;
  /** Resolves when the socket has closed. */
  readonly ended: Promise<void>;
  /** Why the connection ended, unless one side simply closed it. */
  error: unknown;
  /** The broker sent a CONNACK, whether to accept or to refuse. */
  answered = false;
  /** The connection was ended because the broker had stopped answering. */
  timedOut = false;
  /** While a returned promise is pending, no further packet is handled. */
  onMessage: (packet: IPublishPacket) => void | Promise<void> = () => {};
  /** Gets the PUBACKs for packets that were sent with `write`. */
  onPuback: (packetId: number, reason: number) => void = () => {};
  private readonly socket: Duplex;
  private readonly inbox = new Queue<Packet>();
  private readonly requests = new Map<number, (reply?: Packet) => void>();
  /** A PINGRESP carries no id, so pings are matched in order. */
  private readonly pings = new Queue<(answered: boolean) => void>();
  private lastPacketId = 0;
  private lastDataAt = 0;
  /** Nothing has been written since the last read, so TCP may not have acknowledged that. */
  private owesNudge = false;
  private nudgeSoon: (() => void) | undefined;
  private paused = false;
  private readAheadBytes = 0;
  /** Cancels the time-out for CONNACK, and later the keep-alive. */
  private cancelTimer: Cancel;

  /** `onOpen` runs before any packet that follows CONNACK is handled, so it is the place to set the handlers. */
  constructor(
    url: string,
    settings: BrokerSettings,
    private readonly options: ConnectOptions,
    private readonly onOpen: (connack: IConnackPacket) => void,
  ) {
    this.version = options.version;
    const connect = encodeConnect(settings, options);
    const read = packetReader(
      this.version,
      (packet) => (this.paused ? this.inbox.push(packet) : this.handle(packet)),
      ({ message }) => this.destroy(new Error(`Malformed Packet: ${message}`)),
    );
    this.socket = openSocket(url, settings)
      .on('error', (error) => this.destroy(error))
      .on('data', (bytes: Buffer) => {
        this.lastDataAt = systemClock.monotonic();
        this.owesNudge = true;
        this.nudgeSoon?.();
        read(bytes);
        if (this.paused && (this.readAheadBytes += bytes.length) > MAX_READ_AHEAD_BYTES) this.socket.pause();
      });
    this.ended = new Promise((resolve) => this.socket.once('close', () => resolve(this.release())));
    this.cancelTimer = systemClock.after(CONNECT_TIMEOUT_MS, () => this.timeOut());
    this.write(connect);
  }

  get isOpen(): boolean {
    return this.socket.writable;
  }

  /** The bytes that were written, and that the operating system has not taken yet. */
  get bufferedBytes(): number {
    return this.socket.writableLength;
  }

  /** Sends encoded packets. Does nothing once the connection has ended. */
  write(packets: Buffer): void {
    this.owesNudge = false;
    if (this.isOpen) this.socket.write(packets);
  }

  /**
   * From now on, answers each read with an empty message to `topic`, unless something else is written. A broker that
   * leaves Nagle's algorithm on, as Mosquitto does by default, holds a small packet back until TCP has acknowledged
   * the one before, which takes 40 ms on an idle connection.
   */
  nudgeAt(topic: string): void {
    const packet = encodePublish({ topic, payload: '' }, 0, this.version);
    let nudge = (): void => {
      if (this.owesNudge && this.bufferedBytes === 0) this.write(packet);
    };
    // A nudge ahead of the results would delay each by a write, and by the broker's handling of it.
    for (let turn = 0; turn <= TURNS_TO_RESULTS; turn++) nudge = oncePerTurn(systemClock, nudge);
    (this.nudgeSoon = nudge)();
  }

  /** Resolves to the granted QoS or a reason code, or to `undefined` if the connection ends first. */
  async subscribe(topic: string, qos: 0 | 1): Promise<number | undefined> {
    const suback = await this.request<ISubackPacket>({ cmd: 'subscribe', subscriptions: [{ topic, qos }] });
    return suback?.granted[0] as number | undefined;
  }

  async unsubscribe(filters: readonly string[]): Promise<void> {
    await this.request({ cmd: 'unsubscribe', unsubscriptions: [...filters] });
  }

  /** Publishes at QoS 1, and resolves to the reason code of the PUBACK, if it has one. */
  async publish(topic: string, payload: Buffer): Promise<number | undefined> {
    const packet = { cmd: 'publish', topic, payload, qos: 1, dup: false, retain: false } as const;
    return (await this.request<IPubackPacket>(packet))?.reasonCode;
  }

  /** Resolves to true once the broker has read all that was sent so far, or to false if the connection ends first. */
  ping(): Promise<boolean> {
    if (!this.isOpen) return Promise.resolve(false);
    this.send({ cmd: 'pingreq' });
    return new Promise((resolve) => this.pings.push(resolve));
  }

  /** Sends what has been written and disconnects, unless the broker takes too long. */
  async close(): Promise<void> {
    if (this.answered && this.isOpen) {
      // DISCONNECT would make the broker discard the will.
      if (!this.options.will) this.send({ cmd: 'disconnect' });
      this.socket.end().resume();
    } else this.destroy();
    const cancel = systemClock.after(DISCONNECT_TIMEOUT_MS, () => this.destroy());
    await this.ended;
    cancel();
  }

  timeOut(): void {
    this.timedOut = true;
    this.destroy(new Error('no answer'));
  }

  destroy(error?: unknown): void {
    this.error ??= error;
    this.socket.destroy();
  }

  private send(packet: Packet): void {
    this.write(generate(packet, { protocolVersion: this.version }));
  }

  private request<Reply extends Packet>(packet: Packet): Promise<Reply | undefined> {
    if (!this.isOpen) return Promise.resolve(undefined);
    const messageId = (this.lastPacketId = nextPacketId(this.lastPacketId, this.requests));
    this.send({ ...packet, messageId });
    return new Promise((resolve) => this.requests.set(messageId, (reply) => resolve(reply as Reply)));
  }

  private handle(packet: Packet): void {
    if (!this.isOpen) return;
    if (!this.answered) return this.onConnack(packet);
    switch (packet.cmd) {
      case 'publish': {
        // A resumed session may hold a subscription at QoS 2 that another program made.
        if (packet.qos === 2) this.send({ cmd: 'pubrec', messageId: packet.messageId });
        const busy = this.onMessage(packet);
        if (busy) void this.pauseUntil(busy);
        return;
      }
      case 'pubrel':
        return this.send({ cmd: 'pubcomp', messageId: packet.messageId });
      case 'pingresp':
        return this.pings.shift()?.(true);
      case 'puback':
      case 'suback':
      case 'unsuback': {
        const packetId = packet.messageId!;
        const settle = this.requests.get(packetId);
        if (settle) {
          this.requests.delete(packetId);
          settle(packet);
        } else if (packet.cmd === 'puback') this.onPuback(packetId, packet.reasonCode ?? 0);
      }
    }
  }

  private onConnack(packet: Packet): void {
    if (packet.cmd !== 'connack') return this.destroy(new Error('it does not speak MQTT'));
    this.answered = true;
    const reason = packet.reasonCode ?? packet.returnCode;
    if (reason) return this.destroy(new ConnectionRefused(reason));
    const keepaliveMs = 1_000 * (packet.properties?.serverKeepAlive || this.options.keepaliveSeconds);
    this.cancelTimer();
    this.cancelTimer = every(systemClock, keepaliveMs, () => this.keepAlive(keepaliveMs));
    this.onOpen(packet);
  }

  /** A late PINGRESP may be queued behind other traffic, or behind input that is paused, so only silence counts. */
  private keepAlive(keepaliveMs: number): void {
    within(systemClock, keepaliveMs / 2, this.ping(), () => new Error('no answer')).catch(() => {
      if (!this.paused && systemClock.monotonic() - this.lastDataAt > keepaliveMs) this.timeOut();
    });
  }

  private async pauseUntil(ready: Promise<void>): Promise<void> {
    this.paused = true;
    await ready;
    this.paused = false;
    while (!this.paused && this.inbox.length > 0) this.handle(this.inbox.shift()!);
    if (this.paused) return;
    this.readAheadBytes = 0;
    this.socket.resume();
  }

  private release(): void {
    this.cancelTimer();
    for (const settle of this.requests.values()) settle();
    for (const settle of this.pings) settle(false);
  }
}

function encodeConnect({ username, password }: BrokerSettings, options: ConnectOptions): Buffer {
  const { will } = options;
  return generate({
    cmd: 'connect',
    protocolVersion: options.version,
    clientId: options.clientId,
    keepalive: options.keepaliveSeconds,
    clean: !options.persistent,
    properties: options.persistent ? PERSISTENT_SESSION : {},
    will: will && { ...will, payload: Buffer.from(will.payload), qos: 1 },
    username,
    password: password === undefined ? undefined : Buffer.from(password),
  });
}

function openSocket(url: string, { ca, cert, key }: BrokerSettings): Duplex {
  const { protocol, hostname, port } = new URL(url);
  const host = hostname.replace(/^\[|\]$/g, '');
  if (protocol === 'mqtt:') return connectTcp(Number(port || 1883), host).setNoDelay();
  if (protocol === 'mqtts:') {
    const tls = { ca, cert, key, servername: isIP(host) ? undefined : host, rejectUnauthorized: true };
    return connectTls(Number(port || 8883), host, tls).setNoDelay();
  }
  // Loaded on demand, since it brings in Node's HTTP modules.
  const { createWebSocketStream, WebSocket } = createRequire(import.meta.url)('ws') as typeof Ws;
  const webSocket = new WebSocket(url, 'mqtt', { ca, cert, key });
  const stream = createWebSocketStream(webSocket);
  webSocket.once('close', () => stream.destroy());
  return stream;
}
