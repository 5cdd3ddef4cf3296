import { once } from 'node:events';
import { parsePayload } from '../formats/payload/index.js';
import { isPart, PartJoiner } from '../formats/split-payload.js';
import type { PayloadReading } from '../formats/values.js';
import { FreshetError, Rejection } from '../platform/errors.js';
import type { Logger } from '../platform/logger.js';
import { type IncomingMessage, MqttSubscriber } from '../transport/mqtt/subscriber.js';
import { Recorder } from './feed/recording.js';
import type { BrokerTarget } from './feed/target.js';

const SILENCE_MS = 10_000;
/** The prefix of the topics that nodes use among themselves. */
const INTERNAL = 'freshet/_/';
/** The memory for the parts of split payloads, as `fromMqtt` has by default. */
const MAX_PARTS_BYTES = 64 * 2 ** 20;

export interface PeekOptions {
  /** If empty, the run's input, or else every topic. */
  filters: readonly string[];
  count?: number;
  /** A new file in which to record the messages. */
  record?: string;
  timezone?: string;
  log: Logger;
  onReading(topic: string, reading: PayloadReading): void;
  onProblem(topic: string, reason: string): void;
  /** The next message waits for the promise that this returns, if any. */
  drained(): Promise<void> | undefined;
}

/** Parses live messages until `stop` aborts or `count` is reached. Resolves to the number of messages. */
export async function peek(
  target: BrokerTarget,
  options: PeekOptions,
  stop: AbortController,
): Promise<number> {
  const { broker, clientId, prefix, run } = target;
  const { filters: asked, log } = options;
  const wanted = asked.length > 0 ? asked : run?.inputs.length ? run.inputs : ['#'];
  const filters = wanted.map((filter) => prefix + filter);
  const recorder = options.record === undefined ? undefined : new Recorder(options.record);
  const joiner = new PartJoiner(MAX_PARTS_BYTES, ({ reason }) =>
    log('warn', `a payload is not shown: ${reason}`),
  );
  const quiet = setTimeout(
    () => log('info', "nothing yet: check the filter, and the broker's ACL"),
    SILENCE_MS,
  );
  let fatal: Error | undefined;
  let seen = 0;

  function fail(error: Error): void {
    fatal ??= error;
    stop.abort();
  }

  function take(incoming: IncomingMessage): void {
    if (stop.signal.aborted || incoming.topic.startsWith(INTERNAL)) return;
    clearTimeout(quiet);
    const topic = incoming.topic.slice(prefix.length);
    const time = Date.now();
    try {
      const payload = isPart(incoming.payload) ? joiner.add(topic, incoming.payload) : incoming.payload;
      // Parts are recorded as they came, so that the recording fits through the same broker.
      recorder?.add({ time, topic, payload: incoming.payload });
      if (!payload) return;
      const readings = parsePayload(payload, { now: time, timezone: options.timezone });
      for (const reading of readings) options.onReading(topic, reading);
      if (readings.length === 0) options.onProblem(topic, 'it holds no reading');
    } catch (error) {
      if (!(error instanceof Rejection)) return fail(error as Error);
      options.onProblem(topic, error.message);
    }
    if (++seen === options.count) stop.abort();
  }

  const subscriber = new MqttSubscriber(broker, {
    clientId,
    filters,
    impatient: true,
    log,
    onFatal: (message) => fail(new FreshetError(message)),
    onSubscribed: (subscribed) => subscribed && log('info', `listening to ${filters.join(' and ')}`),
    onSession: (session) => (incoming) => {
      take(incoming);
      if (incoming.packetId) session.acknowledge([incoming.packetId]);
      return options.drained();
    },
  });

  await once(stop.signal, 'abort');
  clearTimeout(quiet);
  await subscriber.close();
  recorder?.close();
  if (fatal) throw fatal;
  return seen;
}
