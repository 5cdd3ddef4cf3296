import { statSync } from 'node:fs';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { splitPayload } from '../../formats/split-payload.js';
import { TopicPattern } from '../../formats/topic-pattern.js';
import { citySensors } from '../../../operators/simulators/city.js';
import { every, systemClock } from '../../platform/clock.js';
import { FreshetError, UsageError } from '../../platform/errors.js';
import { stderrLogger } from '../../platform/logger.js';
import type { BrokerSettings } from '../../api/context.js';
import { shown } from '../../transport/mqtt/faults.js';
import { MqttPublisher } from '../../transport/mqtt/publisher.js';
import { topicProblem } from '../../formats/topics.js';
import { addBrokerFlags, type BrokerFlags } from '../broker-flags.js';
import { PacedPublisher } from '../../tools/feed/paced.js';
import { linePayloads, wholePayload, type Payload } from '../../tools/feed/payloads.js';
import { simulateInto } from '../../tools/feed/simulated.js';
import { Tally } from '../../tools/feed/tally.js';
import { targetFrom, type Target } from '../../tools/feed/target.js';
import { Timeline } from '../../tools/feed/timeline.js';
import { dataDirOption, integerIn, jsonOption, numberIn, printJson } from '../flags.js';
import { stopOnSignal } from '../signals.js';

const DEFAULT_TOPIC = 'sensors/feed';
/** A broker drops what a subscriber cannot keep up with, and tells no one. So full speed must be asked for. */
const DEFAULT_RATE = 2_000;
const PROGRESS_MS = 5_000;
/** After a stop, what is in flight has this long to be acknowledged, so that the count is right. */
const LAST_ANSWERS_MS = 2_000;

interface Flags extends BrokerFlags {
  dataDir: string;
  topic?: string;
  rate?: number;
  speed?: number;
  loop: number;
  whole?: boolean;
  split?: boolean;
  simulate?: boolean;
  duration?: number;
  json?: boolean;
}

const log = stderrLogger();

export default function feed(command: Command): void {
  const speed = new Option('--speed <x>', "follow the rows' timestamps, x times as fast");
  const simulate = new Option('--simulate', 'publish simulated sensors in place of a file');
  command
    .description("Publish a file's lines over MQTT, at QoS 1")
    .argument('[file]', 'one payload a line, or a recording made by peek; - for standard input')
    .option('--topic <topic>', `where to publish (default: ${DEFAULT_TOPIC}, or as recorded)`, topicName)
    .option('--rate <n>', `messages a second, or 0 for no limit (default: ${DEFAULT_RATE})`, numberIn(0))
    .addOption(speed.argParser(numberIn(1e-6)).conflicts('rate'))
    .option('--loop <n>', 'go through the file n times', integerIn(1), 1)
    .option('--whole', 'publish the whole file as one payload, such as an image')
    .option('--split', 'send a payload over 1.9 MB in parts, which Freshet joins')
    .addOption(simulate.conflicts(['speed', 'loop', 'whole', 'split']))
    .option('--duration <s>', 'stop after this many seconds', numberIn(0, 2_000_000));
  addBrokerFlags(command).addOption(dataDirOption()).addOption(jsonOption()).action(run);
}

function topicName(topic: string): string {
  const problem = topicProblem(topic);
  if (problem) throw new InvalidArgumentError(`${problem}.`);
  return topic;
}

function isStream(file: string): boolean {
  if (file === '-') return true;
  const stats = statSync(file, { throwIfNoEntry: false });
  return !!stats && (stats.isFIFO() || stats.isSocket() || stats.isCharacterDevice());
}

async function run(file: string | undefined, flags: Flags): Promise<void> {
  if (!file === !flags.simulate) throw new UsageError('give either a file to publish, or --simulate');
  if (file && flags.loop > 1 && isStream(file))
    throw new UsageError(`${file === '-' ? 'standard input' : file} cannot be read twice: drop --loop`);
  const target = targetFrom(flags);
  const { broker } = target;
  const stop = stopOnSignal();
  const abandon = new AbortController();
  stop.signal.addEventListener('abort', () => setTimeout(() => abandon.abort(), LAST_ANSWERS_MS).unref());
  let fatal: string | undefined;
  const publisher = new MqttPublisher(broker, {
    clientId: target.clientId,
    impatient: true,
    log,
    onFatal(message) {
      fatal ??= message;
      stop.abort();
      abandon.abort();
    },
  });
  if (flags.duration !== undefined) setTimeout(() => stop.abort(), flags.duration * 1_000).unref();
  // A read from a quiet pipe would otherwise outlast the stop.
  if (file === '-') stop.signal.addEventListener('abort', () => process.stdin.destroy());

  const tally = new Tally(log);
  const paced = new PacedPublisher(publisher, stop.signal, tally, abandon.signal);
  const stopProgress = every(systemClock, PROGRESS_MS, () =>
    log('info', `published ${tally.published} so far`),
  );
  try {
    publisher.start();
    await (file ? feedFile(file, flags, target, paced) : feedSimulated(flags, target, paced));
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
  report(tally, broker, flags);
}

async function feedFile(file: string, flags: Flags, target: Target, paced: PacedPublisher): Promise<void> {
  const route = routeTo(target);
  for (let pass = 0; pass < flags.loop; pass++) {
    const timeline = new Timeline();
    const rows = flags.whole
      ? wholePayload(file)
      : linePayloads(file, (problem) => paced.tally.fail(problem));
    for await (const row of rows) {
      await paced.turn(gapBefore(row, timeline, flags));
      if (paced.signal.aborted) return;
      const topic = route(flags.topic ?? row.topic ?? DEFAULT_TOPIC);
      const payloads = flags.split ? splitPayload(Buffer.from(row.payload)) : [row.payload];
      paced.publish(payloads.map((payload) => ({ topic, payload })));
    }
  }
}

/** A recording keeps its own pace unless it is given another. */
function gapBefore(row: Payload, timeline: Timeline, { rate, speed }: Flags): number {
  const byTimestamps = speed !== undefined || (row.time !== undefined && rate === undefined);
  if (byTimestamps) return timeline.gapBefore(row) / (speed ?? 1);
  return rate === 0 ? 0 : 1_000 / (rate ?? DEFAULT_RATE);
}

function feedSimulated({ rate, topic }: Flags, target: Target, paced: PacedPublisher): Promise<void> {
  const route = routeTo(target);
  log('info', 'publishing simulated sensors');
  return simulateInto(paced, citySensors(), rate === 0 ? Infinity : rate, (own) => route(topic ?? own));
}

/** Gives a topic the run's prefix, and warns if the run does not read the first one. */
function routeTo(target: Target): (topic: string) => string {
  let isFirst = true;
  return (topic) => {
    if (isFirst) warnIfUnread(topic, target);
    isFirst = false;
    return target.prefix + topic;
  };
}

function warnIfUnread(topic: string, { run }: Target): void {
  if (!run?.inputs.length || run.inputs.some((filter) => new TopicPattern(filter).matches(topic))) return;
  log('warn', `${run.topology} reads ${run.inputs.join(' and ')}, which does not include ${topic}`);
}

function report({ published, failed }: Tally, { urls }: BrokerSettings, { json }: Flags): void {
  if (json) printJson({ published, failed });
  else
    console.log(
      `published ${published} message${published === 1 ? '' : 's'} to ${urls.map(shown).join(', ')}`,
    );
  if (failed > 0) throw new FreshetError(`${failed} could not be published`);
}
