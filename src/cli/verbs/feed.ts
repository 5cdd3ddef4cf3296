import { type Command, Option } from 'commander';
import { topicProblem } from '../../formats/topics.js';
import { FreshetError, UsageError } from '../../platform/errors.js';
import { stderrLogger } from '../../platform/logger.js';
import { DEFAULT_RATE, DEFAULT_TOPIC, feed, type FeedOptions } from '../../tools/feed/feed.js';
import { findTarget } from '../../tools/feed/target.js';
import { isStream } from '../../tools/input-file.js';
import { redactUrl } from '../../transport/mqtt/faults.js';
import { addBrokerFlags, type BrokerFlags, describeBroker } from '../broker-flags.js';
import { checkedBy, dataDirOption, integerIn, jsonOption, numberIn } from '../flags.js';
import { counted } from '../format.js';
import { addInputFlags, rowsOption } from '../input-flags.js';
import { printJson } from '../output.js';
import { stopOnSignal } from '../signals.js';

interface Flags extends BrokerFlags, FeedOptions {
  dataDir: string;
  simulate?: boolean;
  json?: boolean;
}

export default function (command: Command): void {
  const speed = new Option('--speed <x>', "follow the rows' timestamps, x times as fast");
  const simulate = new Option('--simulate', 'publish simulated sensors in place of a file');
  command
    .description("Publish a file's lines or rows over MQTT, at QoS 1")
    .argument('[file]', 'one payload a line, CSV, or a recording made by peek; - for standard input')
    .option(
      '--topic <topic>',
      `where to publish (default: ${DEFAULT_TOPIC}, or as recorded)`,
      checkedBy(topicProblem),
    )
    .option('--rate <n>', `messages a second, or 0 for no limit (default: ${DEFAULT_RATE})`, numberIn(0))
    .addOption(speed.argParser(numberIn(1e-6)).conflicts('rate'))
    .option('--loop <n>', 'go through the file n times', integerIn(1), 1)
    .option('--whole', 'publish the whole file as one payload, such as an image')
    .addOption(rowsOption())
    .option('--split', 'send a payload over 1.9 MB in parts, which Freshet joins')
    .addOption(simulate.conflicts(['speed', 'loop', 'whole', 'split']))
    .option('--duration <s>', 'stop after this many seconds', numberIn(0, 2_000_000));
  addBrokerFlags(addInputFlags(command)).addOption(dataDirOption()).addOption(jsonOption()).action(run);
}

async function run(file: string | undefined, flags: Flags): Promise<void> {
  if (!file === !flags.simulate) throw new UsageError('give either a file to publish, or --simulate');
  if (file && flags.loop > 1 && isStream(file))
    throw new UsageError(`${file === '-' ? 'standard input' : file} cannot be read twice: drop --loop`);
  const target = findTarget(flags.dataDir, describeBroker(flags, process.env));
  const stop = stopOnSignal();
  // A read from a quiet pipe would otherwise outlast the stop.
  if (file === '-') stop.signal.addEventListener('abort', () => process.stdin.destroy());

  const { published, failed } = await feed(file, target, flags, stderrLogger(), stop);
  if (flags.json) printJson({ published, failed });
  else
    console.log(
      `published ${counted(published, 'message')} to ${target.broker.urls.map(redactUrl).join(', ')}`,
    );
  if (failed > 0) throw new FreshetError(`${failed} could not be published`);
}
