import { splitPayload } from '../../formats/split-payload.js';
import { TopicPattern } from '../../formats/topic-pattern.js';
import { every, systemClock } from '../../platform/clock.js';
import { FreshetError } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import { PacedPublisher } from '../../server/paced-publisher.js';
import { MqttPublisher } from '../../transport/mqtt/publisher.js';
import { type Payload, type PayloadOptions, payloadsIn } from './payloads.js';
import type { BrokerTarget } from './target.js';
import { Timeline } from './timeline.js';

export const DEFAULT_TOPIC = 'sensors/feed';
/** A broker silently drops what a subscriber cannot keep up with, so full speed must be asked for. */
export const DEFAULT_RATE = 2_000;
const PROGRESS_MS = 5_000;
/** After a stop, messages in flight have this long to be acknowledged, so that the count is right. */
const LAST_ACKS_MS = 2_000;

export interface FeedOptions extends PayloadOptions {
  topic?: string;
  /** Messages a second, or 0 for no limit. */
  rate?: number;
  /** Follows the rows' timestamps, this many times as fast. */
  speed?: number;
  loop: number;
  whole?: boolean;
  split?: boolean;
  /** In seconds. */
  duration?: number;
}

type TopicMapper = (topic: string) => string;

/** Publishes `file`, or simulated sensors if there is no file. It ends when `stop` aborts, and aborts it on ending. */
export async function feed(
  file: string | undefined,
  target: BrokerTarget,
  options: FeedOptions,
  log: Logger,
  stop: AbortController,
): Promise<{ published: number; failed: number }> {
  // The simulator is in the operator library, so it comes through the public entry, as it does for a topology.
  const simulator = file ? undefined : (await import('freshet/operators')).citySensors();
  const abandon = new AbortController();
  stop.signal.addEventListener('abort', () => setTimeout(() => abandon.abort(), LAST_ACKS_MS).unref());
  let fatal: string | undefined;
  const publisher = new MqttPublisher(target.broker, {
    clientId: target.clientId,
    impatient: true,
    log,
    onFatal(message) {
      fatal ??= message;
      stop.abort();
      abandon.abort();
    },
  });
  if (options.duration !== undefined) setTimeout(() => stop.abort(), options.duration * 1_000).unref();

  const paced = new PacedPublisher(publisher, log, stop.signal, abandon.signal);
  const mapTopic = topicMapper(target, options, log);
  const stopProgress = every(systemClock, PROGRESS_MS, () =>
    log('info', `published ${paced.published} so far`),
  );
  try {
    publisher.start();
    if (file) await feedFile(file, options, paced, mapTopic, log);
    else {
      log('info', 'publishing simulated sensors');
      await paced.simulate(simulator!, options.rate === 0 ? Infinity : options.rate, mapTopic);
    }
    await paced.drain();
  } catch (error) {
    if (!stop.signal.aborted) throw error;
  } finally {
    stopProgress();
    stop.abort();
    await paced.drain();
    await publisher.close();
  }
  if (fatal) throw new FreshetError(fatal);
  return { published: paced.published, failed: paced.failed };
}

async function feedFile(
  file: string,
  options: FeedOptions,
  paced: PacedPublisher,
  mapTopic: TopicMapper,
  log: Logger,
): Promise<void> {
  for (let pass = 0; pass < options.loop; pass++) {
    const timeline = new Timeline(options);
    const onHint = (hint: string) => pass === 0 && log('info', hint);
    for await (const row of payloadsIn(file, !!options.whole, (problem) => paced.countFailure(problem), {
      ...options,
      onHint,
    })) {
      await paced.turn(gapBefore(row, timeline, options));
      if (paced.signal.aborted) return;
      const topic = mapTopic(row.topic ?? DEFAULT_TOPIC);
      const payloads = options.split ? splitPayload(Buffer.from(row.payload)) : [row.payload];
      paced.publish(payloads.map((payload) => ({ topic, payload })));
    }
  }
}

/** A recording keeps its own pace unless it is given another. */
function gapBefore(row: Payload, timeline: Timeline, { rate, speed }: FeedOptions): number {
  const byTimestamps = speed !== undefined || (row.topic !== undefined && rate === undefined);
  if (byTimestamps) return timeline.gapBefore(row) / (speed ?? 1);
  return rate === 0 ? 0 : 1_000 / (rate ?? DEFAULT_RATE);
}

/** Applies the topic override and the run's prefix. Warns if the run does not read the first topic. */
function topicMapper({ run, prefix }: BrokerTarget, options: FeedOptions, log: Logger): TopicMapper {
  let isFirst = true;
  return (own) => {
    const topic = options.topic ?? own;
    if (
      isFirst &&
      run?.inputs.length &&
      !run.inputs.some((filter) => new TopicPattern(filter).matches(topic))
    )
      log('warn', `${run.topology} reads ${run.inputs.join(' and ')}, which does not include ${topic}`);
    isFirst = false;
    return prefix + topic;
  };
}
