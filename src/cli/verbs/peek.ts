import { type Command, InvalidArgumentError } from 'commander';
import { TopicPattern } from '../../formats/topic-pattern.js';
import type { PayloadReading } from '../../formats/values.js';
import { messageOf } from '../../platform/errors.js';
import { printable, stderrLogger } from '../../platform/logger.js';
import { findTarget } from '../../tools/feed/target.js';
import { peek, type PeekOptions } from '../../tools/peek.js';
import { addBrokerFlags, type BrokerFlags, describeBroker } from '../broker-flags.js';
import { dataDirOption, integerIn, jsonOption, repeatable, timezoneOption } from '../flags.js';
import { counted } from '../format.js';
import { outputDrained, printJson } from '../output.js';
import { stopOnSignal } from '../signals.js';

interface Flags extends BrokerFlags {
  dataDir: string;
  count?: number;
  record?: string;
  timezone?: string;
  json?: boolean;
}

export default function (command: Command): void {
  command
    .description('Show the readings on live topics, as Freshet would parse them')
    .argument('[filters...]', "MQTT filters (default: the run's input, or #)", repeatable(topicFilter))
    .option('--count <n>', 'stop after n messages', integerIn(1))
    .option('--record <file>', 'also save the messages in a new file, for feed')
    .addOption(timezoneOption());
  addBrokerFlags(command).addOption(dataDirOption()).addOption(jsonOption()).action(run);
}

function topicFilter(text: string): string {
  try {
    return new TopicPattern(text).filter;
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}

async function run(filters: string[], flags: Flags): Promise<void> {
  const log = stderrLogger();
  const options: PeekOptions = {
    ...flags,
    filters,
    log,
    onReading: (topic, reading) => showReading(topic, reading, flags),
    onProblem: (topic, reason) => showProblem(topic, reason, flags),
    drained: outputDrained,
  };
  const seen = await peek(
    findTarget(flags.dataDir, describeBroker(flags, process.env)),
    options,
    stopOnSignal(),
  );
  if (flags.record !== undefined) log('info', `recorded ${counted(seen, 'message')} in ${flags.record}`);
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
