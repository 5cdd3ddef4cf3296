import { Socket } from 'node:net';
import type { IClientOptions, IConnackPacket, MqttClient } from 'mqtt';
import { backoffMs, systemClock, type Cancel } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import type { BrokerSettings } from '../../api/context.js';
import { describeFatal, describePassing, shown } from './faults.js';
import { randomClientId } from './settings.js';
import { errorsOf, refusesMqtt5, type Dial, type Version } from './version.js';

const CONNECT_TIMEOUT_MS = 10_000;
const FIRST_RETRY_MS = 25;
const LONGEST_RETRY_MS = 1_000;
const RETRY_AFTER_FATAL_MS = 5_000;
const GOODBYE_MS = 1_000;
/** A connection that ends sooner than this does not reset the backoff. */
const STEADY_MS = 3_000;
const BRIEF_CONNECTIONS_TO_WARN = 8;
const SESSION_NEVER_EXPIRES = 0xffff_ffff;
/** The most that MQTT allows. Mosquitto drops what exceeds this and its queue, which is 1,000 by default. */
const RECEIVE_MAXIMUM = 65_535;

export interface ClientOptions {
  clientId: string;
  /** Gets one line when an outage starts and one when it ends, however many clients share it. */
  log: Logger;
  /** A fault that waiting cannot cure, told once. The client keeps trying, slowly, until it is closed. */
  onFatal(message: string): void;
  /** A broker that has never answered is a fatal fault, and not an outage to wait through. */
  impatient?: boolean;
}

export interface ConnectionEvents {
  /** A new attempt. A resumed session's messages can arrive before `onOpen`, so listen from here. */
  onClient?(client: MqttClient): void;
  onOpen(client: MqttClient, connack: IConnackPacket): void;
  /** An open connection has ended. `silent` means that the broker stopped answering, and did not hang up. */
  onClose(silent: boolean): void;
}

export interface SessionOptions {
  keepaliveSeconds: number;
  persistent?: boolean;
}

/** The brokers that each log has been told are down. */
const outages = new WeakMap<Logger, Set<string>>();

/**
 * Keeps one connection to a broker open. Each attempt has a new MQTT.js client, which therefore never queues
 * or resends anything: what outlives a connection is up to the owner.
 * Unless the settings name a version, each connection tries MQTT 5 first.
 */
export class BrokerConnection {
  /** That of the open connection, or of the attempt in progress. */
  version: Version = 5;
  private client: MqttClient | undefined;
  private urlIndex = 0;
  private failedAttempts = 0;
  private briefConnections = 0;
  private cancelRetry: Cancel | undefined;
  private readonly told = new Set<string>();
  private everOpen = false;
  private closed = false;

  constructor(
    private readonly settings: BrokerSettings,
    private readonly options: ClientOptions & SessionOptions,
    private readonly events: ConnectionEvents,
  ) {
    void this.attempt();
  }

  /** The broker in use, fit for a message. */
  get url(): string {
    return shown(this.settings.urls[this.urlIndex] ?? '');
  }

  /** Whether the last connection was followed by an attempt that failed. Read it in `onOpen`. */
  get wasUnreachable(): boolean {
    return this.failedAttempts > 0;
  }

  /** The owner knows why connections ended early, so there is no need to back off or to warn. */
  forgive(): void {
    this.briefConnections = 0;
  }

  fail(message: string): void {
    if (this.closed || this.told.has(message)) return;
    this.told.add(message);
    this.options.onFatal(message);
  }

  /** Sends what has been written, unless the broker takes too long. */
  async close(): Promise<void> {
    this.closed = true;
    this.cancelRetry?.();
    const { client } = this;
    if (!client) return;
    this.client = undefined;
    const ended = new Promise<void>((resolve) => client.once('close', resolve));
    const cancel = systemClock.after(GOODBYE_MS, () => client.stream.destroy());
    client.end(!client.connected);
    await ended;
    cancel();
  }

  private async attempt(version = this.settings.protocolVersion ?? 5): Promise<void> {
    // Loaded here, so that importing 'freshet' to declare or test a topology stays cheap.
    const { default: mqtt } = await import('mqtt');
    if (this.closed) return;
    this.version = version;
    const url = this.settings.urls[this.urlIndex]!;
    const dial: Dial = (protocolVersion) => {
      if (this.closed) return undefined;
      const stranger = {
        protocolVersion,
        clientId: randomClientId(this.settings),
        clean: true,
        properties: {},
      };
      return this.hold(mqtt.connect(url, { ...this.clientOptions(), ...stranger }));
    };
    try {
      this.follow(this.hold(mqtt.connect(url, this.clientOptions())), dial);
    } catch (error) {
      this.fail(`cannot use the settings for the broker at ${this.url}: ${messageOf(error)}`);
    }
  }

  private clientOptions(): IClientOptions {
    const { username, password, ca, cert, key } = this.settings;
    const { clientId, keepaliveSeconds, persistent } = this.options;
    return {
      clientId,
      username,
      password,
      ca,
      cert,
      key,
      protocolVersion: this.version,
      clean: !persistent,
      properties: persistent
        ? { sessionExpiryInterval: SESSION_NEVER_EXPIRES, receiveMaximum: RECEIVE_MAXIMUM }
        : {},
      keepalive: keepaliveSeconds,
      connectTimeout: CONNECT_TIMEOUT_MS,
      reconnectPeriod: 0,
      resubscribe: false,
      // These cost a new timer for each acknowledgement, 65,536 cached buffers, and a check for each step.
      reschedulePings: false,
      writeCache: false,
      log: () => {},
    };
  }

  /** Keeps the client for `close` to end. */
  private hold(client: MqttClient): MqttClient {
    client.once('close', () => (this.client = undefined));
    return (this.client = client);
  }

  private follow(client: MqttClient, dial: Dial): void {
    // The ws package does this for WebSockets.
    if (client.stream instanceof Socket) client.stream.setNoDelay(true);
    const isSilent = watchForSilence(client);
    const errors = errorsOf(client);
    let openedAt: number | undefined;

    client.once('connect', (connack) => {
      if (this.closed || client.stream.destroyed) return;
      openedAt = systemClock.monotonic();
      this.everOpen = true;
      this.endOutage();
      this.events.onOpen(client, connack);
      this.failedAttempts = 0;
    });
    client.once('close', () => {
      if (openedAt === undefined) return void this.fallBackOrRetry(errors, dial);
      this.events.onClose(isSilent());
      if (!this.closed) this.retryAfter(this.afterConnection(openedAt));
    });
    this.events.onClient?.(client);
  }

  private async fallBackOrRetry(errors: unknown[], dial: Dial): Promise<void> {
    const mayFallBack = this.version === 5 && this.settings.protocolVersion === undefined;
    if (mayFallBack && (await refusesMqtt5(errors, dial))) return this.attempt(4);
    if (!this.closed) this.retryAfter(this.afterFailure(errors));
  }

  private retryAfter(waitMs: number): void {
    if (!this.closed) this.cancelRetry = systemClock.after(waitMs, () => void this.attempt());
  }

  /** Returns how long to wait. */
  private afterConnection(openedAt: number): number {
    const brief = systemClock.monotonic() - openedAt < STEADY_MS;
    this.briefConnections = brief ? this.briefConnections + 1 : 0;
    if (this.briefConnections === BRIEF_CONNECTIONS_TO_WARN) {
      this.options.log(
        'warn',
        `the broker at ${this.url} keeps closing the connection: another client may be using the id ` +
          `${this.options.clientId}, or the broker may forbid a topic or a packet's size`,
      );
    }
    return retryMs(this.briefConnections);
  }

  /** Returns how long to wait. Every URL is tried before any waiting. */
  private afterFailure(errors: unknown[]): number {
    const { urls } = this.settings;
    const fatal = errors.map((error) => describeFatal(error, this.url, this.settings)).find(Boolean);
    this.urlIndex = (this.urlIndex + 1) % urls.length;
    this.failedAttempts++;
    if (fatal) this.fail(fatal);
    if (this.failedAttempts % urls.length !== 0) return 0;
    if (fatal) return RETRY_AFTER_FATAL_MS;
    const rounds = this.failedAttempts / urls.length;
    // One failure may be a refusal whose reason was lost in a reset.
    if (rounds >= 2) this.beginOutage(describePassing(errors[0]));
    return retryMs(rounds);
  }

  private get allUrls(): string {
    return this.settings.urls.map(shown).join(', ');
  }

  private beginOutage(cause: string): void {
    const { log } = this.options;
    const message = `cannot reach the broker at ${this.allUrls} (${cause})`;
    if (this.options.impatient && !this.everOpen) return this.fail(message);
    const down = outages.get(log) ?? new Set();
    if (down.has(this.allUrls)) return;
    outages.set(log, down.add(this.allUrls));
    log('warn', `${message}; trying again until it answers`);
  }

  private endOutage(): void {
    const { log } = this.options;
    if (outages.get(log)?.delete(this.allUrls)) log('info', `connected to the broker at ${this.url}`);
  }
}

/** With jitter, so that a fleet does not return to a restarted broker all at once. */
function retryMs(failures: number): number {
  return backoffMs(failures, FIRST_RETRY_MS, LONGEST_RETRY_MS) * (0.75 + Math.random() / 2);
}

/**
 * MQTT.js gives up when a ping is not answered in time. But the answer may be queued behind other traffic,
 * or behind input that we have stopped reading, so here only real silence counts.
 */
function watchForSilence(client: MqttClient): () => boolean {
  let heardAt = systemClock.monotonic();
  let silent = false;
  client.stream.on('data', () => (heardAt = systemClock.monotonic()));
  client.onKeepaliveTimeout = () => {
    // `client.keepalive` is the Server Keep Alive, if the broker sent one.
    silent = systemClock.monotonic() - heardAt > client.keepalive * 1_000 && !client.stream.isPaused();
    if (silent) return void client.stream.destroy();
    client.sendPing();
    client.reschedulePing(true);
  };
  return () => silent;
}
