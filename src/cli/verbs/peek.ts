import { once } from 'node:events';
import { InvalidArgumentError, type Command } from 'commander';
import { DEFAULT_MAX_BYTES } from '../../../operators/mqtt/from-mqtt.js';
import { isPart, PartJoiner } from '../../formats/split-payload.js';
import { TopicPattern } from '../../formats/topic-pattern.js';
import { parsePayload } from '../../formats/payload/index.js';
import type { PayloadReading } from '../../formats/values.js';
import { FreshetError, messageOf } from '../../platform/errors.js';
import { printable, stderrLogger } from '../../platform/logger.js';
import { Rejection } from '../../platform/failures.js';
import { MqttSubscriber, type IncomingMessage } from '../../transport/mqtt/subscriber.js';
import { addBrokerFlags, type BrokerFlags } from '../broker-flags.js';
import { Recorder } from '../../tools/feed/recording.js';
import { targetFrom } from '../../tools/feed/target.js';
import { dataDirOption, integerIn, jsonOption, printJson } from '../flags.js';
import { stopOnSignal } from '../signals.js';
import { timezoneOption } from '../zone-flag.js';

const SILENCE_MS = 10_000;
/** Frames between nodes, which are no one's readings. */
const INTERNAL = 'freshet/_/';

interface Flags extends BrokerFlags {
  dataDir: string;
  count?: number;
  record?: string;
  timezone?: string;
  json?: boolean;
}

const log = stderrLogger();

export default function peek(command: Command): void {
  command
    .description('Show the readings on live topics, as Freshet would parse them')
    .argument('[filters...]', "MQTT filters (default: the run's input, or #)", addFilter)
    .option('--count <n>', 'stop after n messages', integerIn(1))
    .option('--record <file>', 'also save the messages in a new file, for feed')
    .addOption(timezoneOption());
  addBrokerFlags(command).addOption(dataDirOption()).addOption(jsonOption()).action(run);
}

function addFilter(text: string, earlier: string[] = []): string[] {
  try {
    return [...earlier, new TopicPattern(text).filter];
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}

async function run(asked: string[], flags: Flags): Promise<void> {
  const { broker, clientId, prefix, run } = targetFrom(flags);
  const wanted = asked.length > 0 ? asked : run?.inputs.length ? run.inputs : ['#'];
  const filters = wanted.map((filter) => prefix + filter);
  const recorder = flags.record === undefined ? undefined : new Recorder(flags.record);
  const joiner = new PartJoiner(4 * DEFAULT_MAX_BYTES, ({ reason }) =>
    log('warn', `a payload is not shown: ${reason}`),
  );
  const stop = stopOnSignal();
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
      // Parts are recorded as they came, so that a replay passes the same broker.
      recorder?.add({ time, topic, payload: incoming.payload });
      if (!payload) return;
      const readings = parsePayload(payload, { now: time, timezone: flags.timezone });
      for (const reading of readings) showReading(topic, reading, flags);
      if (readings.length === 0) showProblem(topic, 'it holds no reading', flags);
    } catch (error) {
      if (!(error instanceof Rejection)) return fail(error as Error);
      showProblem(topic, error.message, flags);
    }
    if (++seen === flags.count) stop.abort();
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
      return process.stdout.writableNeedDrain ? once(process.stdout, 'drain').then(() => {}) : undefined;
    },
  });

  await once(stop.signal, 'abort');
  clearTimeout(quiet);
  await subscriber.close();
  recorder?.close();
  if (fatal) throw fatal;
  if (recorder) log('info', `recorded ${seen} message${seen === 1 ? '' : 's'} in ${flags.record}`);
}

function showReading(topic: string, reading: PayloadReading, { json }: Flags): void {
  if (json) return printJson({ topic, ...reading });
  const { time, name, value, unit } = reading;
  const when = new Date(time).toJSON() ?? time;
  console.log(printable(`${when}  ${topic}  ${name} = ${JSON.stringify(value)}${unit ? ` ${unit}` : ''}`));
}

function showProblem(topic: string, reason: string, { json }: Flags): void {
  if (json) printJson({ topic, reason });
  else console.log(printable(`${topic}: ${reason}`));
}
