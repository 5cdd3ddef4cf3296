// A file of samples as the benchmark's input.
import { isUtf8 } from 'node:buffer';
import type { SourceStep } from '../../api/graph.js';
import type { SampleMessage } from '../../api/parts.js';
import { FreshetError } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import { DEFAULT_TOPIC } from '../feed/feed.js';
import { type PayloadOptions, payloadsIn } from '../feed/payloads.js';
import { timeOf } from '../feed/timeline.js';
import { nameOf } from '../input-file.js';
import { restamper } from './restamp.js';

/** The rest of a longer file is not read. */
const MAX = { samples: 100_000, bytes: 64 * 2 ** 20 };
const PROBLEMS_LOGGED = 10;

export interface Sample extends SampleMessage {
  /** The time that the payload states, if a parser finds one. */
  time?: number;
}

export interface SampleOptions extends PayloadOptions {
  topic?: string;
  whole?: boolean;
}

const restamperOf = ({ payload, time }: Sample): ReturnType<typeof restamper> =>
  isUtf8(payload) ? restamper(Buffer.from(payload).toString(), time) : undefined;

/** Reads a file as `feed` does, and keeps what one of `sources` takes. */
export async function readSamples(
  file: string,
  options: SampleOptions,
  sources: readonly SourceStep[],
  log: Logger,
): Promise<Sample[]> {
  const samples: Sample[] = [];
  let [bytes, problems, ignored, ignoredTopic] = [0, 0, 0, ''];
  const onBad = (problem: string): void => void (++problems <= PROBLEMS_LOGGED && log('warn', problem));
  const onHint = (hint: string): void => log('info', hint);
  for await (const row of payloadsIn(file, !!options.whole, onBad, { ...options, onHint })) {
    if (samples.length === MAX.samples || bytes >= MAX.bytes) {
      log('info', `using the first ${samples.length} samples of ${nameOf(file)}`);
      break;
    }
    const message = { topic: options.topic ?? row.topic ?? DEFAULT_TOPIC, payload: Buffer.from(row.payload) };
    if (!sources.some(({ source }) => source.fromMessage!(message) !== undefined)) {
      [ignored, ignoredTopic] = [ignored + 1, message.topic];
      continue;
    }
    // A recording's own times are those of arrival.
    const rowTime = row.topic === undefined ? row.time : undefined;
    samples.push({ ...message, time: rowTime ?? timeOf(row.payload, options) });
    bytes += message.payload.length;
  }

  if (samples.length === 0 && ignored === 0) throw new FreshetError(`${nameOf(file)} has no samples`);
  if (samples.length === 0) {
    const filters = sources.flatMap(({ source }) => source.subscription?.filters ?? []);
    const remedy = filters.length > 0 ? `: give a --topic that matches ${filters.join(' or ')}` : '';
    throw new FreshetError(`no source takes the samples of ${nameOf(file)} on ${ignoredTopic}${remedy}`);
  }
  if (ignored > 0) log('warn', `leaving out ${ignored} samples that no source takes, as on ${ignoredTopic}`);
  if (samples.some((sample) => sample.time !== undefined && !restamperOf(sample)))
    log(
      'warn',
      `the times in ${nameOf(file)} repeat on each pass, so steps may drop samples as late. ` +
        'Write them in ISO 8601 or as epoch times, or for CSV add --rows json',
    );
  return samples;
}

/**
 * Goes through the samples for ever, like a simulator. Each is stamped `now`, or a millisecond after the one before if
 * that is later. Neighbours that have the same time in the file keep the same time.
 */
export function looped(samples: readonly Sample[]): (now: number) => SampleMessage {
  const restampers = samples.map(restamperOf);
  let [turn, stamp] = [0, -Infinity];
  return (now) => {
    const index = turn++ % samples.length;
    const { topic, payload, time } = samples[index]!;
    const restamp = restampers[index];
    if (!restamp) return { topic, payload };
    if (time === undefined || time !== samples[index - 1]?.time) stamp = Math.max(stamp + 1, Math.floor(now));
    return { topic, payload: Buffer.from(restamp(stamp)) };
  };
}
