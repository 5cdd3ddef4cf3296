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

interface Flags extends BrokerFlags, Pick<PeekOptions, 'count' | 'record' | 'timezone'> {
  dataDir: string;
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
    onReading: flags.json ? (topic, reading) => printJson({ topic, ...reading }) : printReading,
    onProblem: (topic, reason) =>
      flags.json ? printJson({ topic, reason }) : console.log(printable(`${topic}: ${reason}`)),
    drained: outputDrained,
  };
  const seen = await peek(
    findTarget(flags.dataDir, describeBroker(flags, process.env)),
    options,
    stopOnSignal(),
  );
  if (flags.record !== undefined) log('info', `recorded ${counted(seen, 'message')} in ${flags.record}`);
}

function printReading(topic: string, { time, name, value, unit }: PayloadReading): void {
  const when = new Date(time).toJSON() ?? time;
  console.log(printable(`${when}  ${topic}  ${name} = ${JSON.stringify(value)}${unit ? ` ${unit}` : ''}`));
}
