// An outside client of `smooth`. It sends numbered readings, and checks every result against its own Kalman filter.
import { randomUUID } from 'node:crypto';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import mqtt, { type IClientOptions, type MqttClient } from 'mqtt';
import { onCleanup } from './cleanup.js';
import { type RunProcess, takenIn } from './run.js';

/** Reading n is stamped n seconds after this, and its result keeps the stamp. */
const FIRST_SECOND = 1_000_000_000;
const TOLERANCE = 1e-9;
const TICK_MS = 2;
/** Below Mosquitto's default queue of 1,000. */
const MAX_UNACCEPTED = 900;
/** A wait fails when no new result has come for this long. */
const SILENCE_MS = 90_000;
const STATUS_POLL_MS = 100;

export interface NumberedOptions {
  /** Readings go to this many sensors in turn. Default 10. */
  sensors?: number;
  /** The topic of the results. Default: that of `smooth`. */
  results?: string;
  /**
   * Subscribes with MQTT 5 and the widest window, so that Mosquitto's queue limit drops no result however
   * slow this process is. The embedded broker does not speak MQTT 5.
   */
  wideWindow?: boolean;
  /** Where readings go, if not to the broker of the results. */
  inputUrl?: string;
  /** The CA of a broker with TLS, in PEM. */
  ca?: string;
}

export interface Pace {
  /** Readings a second. Default 1,000. */
  rate?: number;
  /**
   * How many readings the source is known to have accepted; a reading with a result counts anyway. If this is given,
   * sending waits so that the rest fit in a broker's default queue.
   */
  accepted?: () => number;
}

/** A light load that waits for its results, so that a slow start leaves little to catch up on. */
export const LIGHT_LOAD: Pace = { rate: 300, accepted: () => 0 };

/** For `Pace.accepted`: the count in the run's latest status. The status is polled only while the count is being read. */
export function acceptedBy(run: RunProcess): () => number {
  let [accepted, nextPollAt] = [0, 0];
  return () => {
    if (performance.now() >= nextPollAt) {
      nextPollAt = Infinity;
      void run
        .status()
        .then((status) => (accepted = takenIn(status)))
        .catch(() => {})
        .then(() => (nextPollAt = performance.now() + STATUS_POLL_MS));
    }
    return accepted;
  };
}

export interface Flaws {
  missing: number;
  /** Results with another value than the model's, or for a reading that was never sent. */
  wrong: number;
  /** Repeats that were not identical to the first, `id` included. */
  differing: number;
}

export const FLAWLESS: Flaws = { missing: 0, wrong: 0, differing: 0 };

/** A scalar Kalman filter with RIoTBench's parameters, in information form: it shares no step with the product's. */
function kalmanModel(): (measured: number) => number {
  let mean: number | undefined;
  let variance = 30;
  return (measured) => {
    mean ??= measured;
    const [prior, sensor] = [1 / (variance + 0.125), 1 / 0.32];
    variance = 1 / (prior + sensor);
    return (mean = variance * (prior * mean + sensor * measured));
  };
}

async function connect(url: string, options: IClientOptions): Promise<MqttClient> {
  const client = await mqtt.connectAsync(url, { reconnectPeriod: 100, ...options });
  const noDelay = (): void => void (client.stream as Socket).setNoDelay(true);
  noDelay();
  return client.on('connect', noDelay).on('error', () => {});
}

export class NumberedClient {
  /** Readings that have a result. */
  answered = 0;
  repeats = 0;
  /** For each first result, in order of arrival: when it came, and how long after its reading. By `performance.now`. */
  readonly arrivals: { at: number; latencyMs: number }[] = [];
  private readonly readings: { expected: number; sentAt: number; result?: string }[] = [];
  private readonly models: ReturnType<typeof kalmanModel>[];
  private wrong = 0;
  private differing = 0;
  private unacknowledged = 0;
  private sending: Promise<void> | undefined;
  private limit = 0;
  private closed = false;

  private constructor(
    private readonly publisher: MqttClient,
    private readonly subscriber: MqttClient,
    private readonly results: string,
    sensors: number,
  ) {
    this.models = Array.from({ length: sensors }, kalmanModel);
    subscriber.on('message', (_, payload) => this.check(payload.toString()));
  }

  static async connect(url: string, options: NumberedOptions = {}): Promise<NumberedClient> {
    const { sensors = 10, results = 'freshet/smooth/out/smoothed', wideWindow, inputUrl = url, ca } = options;
    const properties = { receiveMaximum: 65_535, sessionExpiryInterval: 3_600 };
    const session = { clientId: `numbered-${randomUUID()}`, clean: false, ca };
    const [publisher, subscriber] = await Promise.all([
      connect(inputUrl, { ca }),
      connect(url, wideWindow ? { ...session, protocolVersion: 5, properties } : session),
    ]);
    const client = new NumberedClient(publisher, subscriber, results, sensors);
    onCleanup(() => client.close());
    await client.subscribe();
    return client;
  }

  get sent(): number {
    return this.readings.length;
  }

  /** Resolves once results can arrive. A broker that has lost its sessions needs this call again. */
  async subscribe(): Promise<void> {
    await this.until('the broker', () => this.subscriber.connected);
    await this.subscriber.subscribeAsync(
      Object.assign({ [this.results]: { qos: 1 as const } }, { resubscribe: true }),
    );
  }

  /** Sends `count` more readings, and resolves when the broker has them. */
  send(count: number, pace: Pace = {}): Promise<void> {
    this.limit = this.sent + count;
    return (this.sending = this.sendAt(pace));
  }

  /** Sends until `stop`. */
  start(pace: Pace = {}): void {
    this.send(Infinity, pace).catch(() => {});
  }

  /** Resolves when the broker has every reading that was sent. */
  async stop(): Promise<void> {
    this.limit = 0;
    await this.sending;
  }

  /** Waits for results of `count` readings that have none yet. */
  more(count: number): Promise<void> {
    const target = this.answered + count;
    return this.until(`result ${target}`, () => this.answered >= target);
  }

  /** Stops sending, and waits until no result is missing, or none has come for `silenceMs`. */
  async finish(silenceMs = SILENCE_MS): Promise<Flaws> {
    await this.stop();
    const since = performance.now();
    while (this.answered < this.sent && this.silentMs(since) < silenceMs && !this.closed)
      await sleep(TICK_MS);
    return { missing: this.sent - this.answered, wrong: this.wrong, differing: this.differing };
  }

  /** The longest wait for a new result that ended after `since`, by `performance.now`. */
  longestGapMs(since = 0): number {
    return this.arrivals.reduce(
      (longest, { at }, index) =>
        at > since ? Math.max(longest, at - (this.arrivals[index - 1]?.at ?? at)) : longest,
      0,
    );
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([this.publisher.endAsync(true), this.subscriber.endAsync(true)]);
  }

  private async sendAt({ rate = 1_000, accepted }: Pace): Promise<void> {
    let dueAt = performance.now();
    for (; this.sent < this.limit && !this.closed; await sleep(TICK_MS)) {
      const room = accepted ? Math.max(accepted(), this.answered) + MAX_UNACCEPTED : Infinity;
      const now = performance.now();
      for (; dueAt <= now && this.sent < Math.min(this.limit, room); dueAt += 1_000 / rate)
        this.publishNext();
      // Time spent waiting for room is not made up in a burst.
      if (this.sent >= room) dueAt = Math.max(dueAt, now);
    }
    await this.until('acknowledgements', () => this.unacknowledged === 0);
  }

  private publishNext(): void {
    const number = this.sent;
    const sensor = number % this.models.length;
    // Scattered, so that a reading that is lost or counted twice shows in the values after it.
    const value = ((number * 7_919) % 1_009) / 10;
    this.readings.push({ expected: this.models[sensor]!(value), sentAt: performance.now() });
    const payload = JSON.stringify([{ n: 'level', t: FIRST_SECOND + number, v: value }]);
    this.unacknowledged++;
    this.publisher.publish(`sensors/numbered/${sensor}`, payload, { qos: 1 }, () => this.unacknowledged--);
  }

  private check(text: string): void {
    const { sensor, time, value } = JSON.parse(text) as { sensor: string; time: number; value: number };
    const number = time / 1_000 - FIRST_SECOND;
    const reading = this.readings[number];
    if (!reading) return void this.wrong++;
    if (reading.result !== undefined) {
      this.repeats++;
      if (reading.result !== text) this.differing++;
      return;
    }
    reading.result = text;
    this.answered++;
    const at = performance.now();
    this.arrivals.push({ at, latencyMs: at - reading.sentAt });
    const isRight = Math.abs(value - reading.expected) <= TOLERANCE;
    if (!isRight || sensor !== `sensors/numbered/${number % this.models.length}`) this.wrong++;
  }

  private silentMs(since: number): number {
    return performance.now() - Math.max(since, this.arrivals.at(-1)?.at ?? 0);
  }

  private async until(what: string, holds: () => boolean): Promise<void> {
    for (const since = performance.now(); !holds() && !this.closed; await sleep(TICK_MS)) {
      if (this.silentMs(since) > SILENCE_MS)
        throw new Error(`still waiting for ${what}: ${this.answered} of ${this.sent} readings have a result`);
    }
  }
}
