import type { IConnackPacket } from 'mqtt-packet';
import { deferred } from '../../platform/async.js';
import { backoffMs, pause, systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import type { BrokerSettings, OutgoingMessage } from '../../api/context.js';
import type { ConnectOptions, MqttClient } from './client.js';
import { describeFatal, describeTransient, isHangUp, isUnsupportedVersion, redactUrl } from './faults.js';
import { encodePublish, type Version } from './packets.js';
import { randomClientId } from './settings.js';

const FIRST_RETRY_MS = 25;
const LONGEST_RETRY_MS = 1_000;
const RETRY_AFTER_FATAL_MS = 5_000;
/** A connection that ends sooner than this does not reset the backoff. */
const STEADY_MS = 3_000;
const BRIEF_CONNECTIONS_TO_WARN = 8;

export interface ClientOptions {
  clientId: string;
  /** Gets one line when an outage starts and one when it ends, however many clients share the logger. */
  log: Logger;
  /** Called once for each fault that waiting cannot cure. The client keeps trying, slowly, until it is closed. */
  onFatal(message: string): void;
  /** A broker that has never answered is a fatal fault, and not an outage to wait through. */
  impatient?: boolean;
  /** What the broker is to publish when the connection ends, whether it is lost or closed. */
  will?: OutgoingMessage;
}

export interface ConnectionEvents {
  onOpen(client: MqttClient, connack: IConnackPacket): void;
  /** An open connection has ended. `timedOut` means that the broker stopped answering, and did not hang up. */
  onClose(timedOut: boolean): void;
}

/** By logger: the brokers that it has reported as down. */
const outages = new WeakMap<Logger, Set<string>>();

/**
 * Keeps a connection to a broker open, with a new `MqttClient` for each attempt. The owner resends whatever must
 * outlive a connection. Unless the settings name a version, each attempt tries MQTT 5 first.
 */
export class BrokerConnection {
  private client: MqttClient | undefined;
  /** The client that `takeOver` replaces, until the next attempt has opened or failed. */
  private replaced: MqttClient | undefined;
  private abandonClient = (): void => {};
  private urlIndex = 0;
  private failedAttempts = 0;
  private briefConnections = 0;
  private everOpen = false;
  private readonly reportedFaults = new Set<string>();
  private readonly closing = new AbortController();

  constructor(
    private readonly settings: BrokerSettings,
    private readonly options: ClientOptions & Omit<ConnectOptions, 'version'>,
    private readonly events: ConnectionEvents,
  ) {
    this.run().catch((error) =>
      this.fail(`cannot use the settings for the broker at ${this.url}: ${messageOf(error)}`),
    );
  }

  /** The broker in use, without secrets. */
  get url(): string {
    return redactUrl(this.settings.urls[this.urlIndex] ?? '');
  }

  /** Whether an attempt has failed since the last connection ended. Read it in `onOpen`. */
  get wasUnreachable(): boolean {
    return this.failedAttempts > 0;
  }

  /** For an owner that has found out why connections ended early. */
  resetBackoff(): void {
    this.briefConnections = 0;
  }

  /**
   * Connects again before the open connection ends, so that the broker never counts the session as offline, which
   * would shorten its queue. `onClose` is called only if that attempt fails.
   */
  takeOver(): void {
    if (!this.client?.isOpen) return;
    this.replaced = this.client;
    this.abandonClient();
  }

  fail(message: string): void {
    if (this.closed || this.reportedFaults.has(message)) return;
    this.reportedFaults.add(message);
    this.options.onFatal(message);
  }

  /** Sends what has been written, unless the broker takes too long. */
  async close(): Promise<void> {
    this.closing.abort();
    await Promise.all([this.replaced?.close(), this.client?.close()]);
  }

  private get closed(): boolean {
    return this.closing.signal.aborted;
  }

  private async run(): Promise<void> {
    while (!this.closed) {
      const waitMs = await this.attempt(this.settings.protocolVersion ?? 5);
      await pause(systemClock, waitMs, this.closing.signal);
    }
  }

  /** Resolves, once the attempt or its connection has ended, to the time to wait before the next attempt. */
  private async attempt(version: Version): Promise<number> {
    let openedAt: number | undefined;
    const client = await this.runClient({ ...this.options, version }, (client, connack) => {
      openedAt = systemClock.monotonic();
      this.everOpen = true;
      this.dropReplaced();
      this.endOutage();
      this.events.onOpen(client, connack);
      this.failedAttempts = 0;
    });
    if (client && client === this.replaced) return 0;
    if (this.dropReplaced()) this.events.onClose(false);
    if (openedAt !== undefined) {
      this.events.onClose(client!.timedOut);
      return this.closed ? 0 : this.afterConnection(openedAt);
    }
    const mayFallBack = version === 5 && this.settings.protocolVersion === undefined;
    if (mayFallBack && (await this.refusesMqtt5(client?.error))) return this.attempt(4);
    return this.closed ? 0 : this.afterFailure(client?.error);
  }

  /** Returns whether there was a replaced client. */
  private dropReplaced(): boolean {
    const { replaced } = this;
    this.replaced = undefined;
    replaced?.destroy();
    return !!replaced;
  }

  /** Connects, and resolves to the client once it has ended or is being replaced. Does nothing after `close`. */
  private async runClient(
    options: ConnectOptions,
    onOpen: ConnectionEvents['onOpen'],
  ): Promise<MqttClient | undefined> {
    // Loaded here, so that importing 'freshet' to declare or test a topology stays cheap.
    const { MqttClient } = await import('./client.js');
    if (this.closed) return undefined;
    const url = this.settings.urls[this.urlIndex]!;
    const client: MqttClient = new MqttClient(url, this.settings, options, (connack) =>
      onOpen(client, connack),
    );
    this.client = client;
    const abandoned = deferred();
    this.abandonClient = abandoned.resolve;
    await Promise.race([client.ended, abandoned.promise]);
    return client;
  }

  /**
   * Tells a broker that does not speak MQTT 5 from one that is down. Falling back to 3.1.1 by mistake would lose
   * readings, since only MQTT 5 lets a source ask for a large Receive Maximum.
   */
  private async refusesMqtt5(error: unknown): Promise<boolean> {
    if (isUnsupportedVersion(error)) return true;
    // Some brokers just hang up, but so does a proxy whose broker is down. So the broker must answer 3.1.1, and
    // still hang up on MQTT 5 after that: twice, since a load balancer may alternate with a dead server.
    return (
      isHangUp(error) &&
      (await this.probe(4)) === 'answered' &&
      (await this.probe(5)) === 'hung up' &&
      (await this.probe(5)) === 'hung up'
    );
  }

  /** Connects under a random id, so that no session is touched. A refusal counts as an answer. */
  private async probe(version: Version): Promise<'answered' | 'hung up' | 'unreachable'> {
    const options = {
      version,
      clientId: randomClientId(this.settings),
      keepaliveSeconds: this.options.keepaliveSeconds,
    };
    const client = await this.runClient(options, (opened) => void opened.close());
    if (client?.answered) return 'answered';
    return client && isHangUp(client.error) ? 'hung up' : 'unreachable';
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
  private afterFailure(error: unknown): number {
    const { urls } = this.settings;
    const fatal = describeFatal(error, this.url, this.settings);
    this.urlIndex = (this.urlIndex + 1) % urls.length;
    this.failedAttempts++;
    if (fatal) this.fail(fatal);
    if (this.failedAttempts % urls.length !== 0) return 0;
    if (fatal) return RETRY_AFTER_FATAL_MS;
    const rounds = this.failedAttempts / urls.length;
    // A single failure may be a refusal whose reason was lost in a TCP reset.
    if (rounds >= 2) this.beginOutage(describeTransient(error));
    return retryMs(rounds);
  }

  private get allUrls(): string {
    return this.settings.urls.map(redactUrl).join(', ');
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
 * Connects with a clean session, publishes `messages` at QoS 0, and leaves. That ends any session kept for the id.
 * Resolves to whether it could.
 */
export function visitBroker(
  settings: BrokerSettings,
  clientId: string,
  messages: readonly OutgoingMessage[] = [],
): Promise<boolean> {
  return new Promise((resolve) => {
    const leave = (connected: boolean): void => void connection.close().then(() => resolve(connected));
    const connection: BrokerConnection = new BrokerConnection(
      settings,
      { clientId, keepaliveSeconds: 30, impatient: true, log() {}, onFatal: () => leave(false) },
      {
        onOpen(client) {
          if (messages.length === 0) return leave(true);
          for (const message of messages) client.write(encodePublish(message, 0, client.version));
          void client.ping().then(leave);
        },
        onClose() {},
      },
    );
  });
}
