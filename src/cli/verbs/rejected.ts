import type { Command } from 'commander';
import type { StoredLetter } from '../../api/letter.js';
import { spellOut } from '../../formats/readable-json.js';
import { printable } from '../../platform/logger.js';
import { findJobFolder, type JobFolder } from '../../server/job-folder.js';
import { valueOfLetter } from '../../server/letter-value.js';
import type { LetterFilter } from '../../stores/checkpoints/letter-reader.js';
import { listDeadLetters, purgeDeadLetters, replayDeadLetters } from '../../tools/dead-letters.js';
import { checkedBy, dataDirOption, integerIn, jsonOption, repeatable } from '../flags.js';
import { counted } from '../format.js';
import { outputDrained, printJson, warn } from '../output.js';
import { parseTime } from '../time-flag.js';

const MAX_SHOWN = 200;

interface Flags {
  dataDir: string;
  json?: boolean;
  step?: string[];
  id?: number[];
  from?: number;
  to?: number;
}

type Action = (folder: JobFolder, filter: LetterFilter, flags: Flags) => Promise<void>;

const letters = (count: number): string => counted(count, 'dead letter');

function asJson({ id, time, step, reason, key, origin, value: bytes }: StoredLetter): string {
  const { value, message } = valueOfLetter(bytes);
  const about = { id: String(id), time, step, reason, key, arrivedAt: Math.floor(origin.at) };
  return JSON.stringify({ ...about, ...(message ?? { value }) }, spellOut);
}

function asText({ id, time, step, reason, value: bytes }: StoredLetter): string {
  const { value, message } = valueOfLetter(bytes);
  const content = message
    ? `${message.topic} ${Buffer.from(message.payload.subarray(0, MAX_SHOWN)).toString()}`
    : JSON.stringify(value, spellOut);
  const shown = content.length > MAX_SHOWN ? `${content.slice(0, MAX_SHOWN)}…` : content;
  return printable(`${id}  ${new Date(time).toISOString()}  ${step}: ${reason}  ${shown}`);
}

const list: Action = async (folder, filter, { json }) => {
  let isEmpty = true;
  const batches = listDeadLetters(folder, filter, ({ name, count }) => {
    warn(`${name} is damaged or missing, so ${letters(count)} cannot be listed`);
    process.exitCode = 1;
  });
  for await (const batch of batches) {
    isEmpty = false;
    process.stdout.write(`${batch.map(json ? asJson : asText).join('\n')}\n`);
    await outputDrained();
  }
  if (isEmpty && !json) console.error('No dead letters.');
};

const replay: Action = async (folder, filter, { json }) => {
  const { replayed, left } = await replayDeadLetters(folder, filter);
  if (json) printJson({ replayed, left });
  else console.log(`Replayed ${letters(replayed)}.`);
  for (const { count, reason } of left) warn(`${letters(count)} stayed: ${reason}`);
  if (left.length > 0) process.exitCode = 1;
};

const purge: Action = async (folder, filter, { json }) => {
  const outcome = await purgeDeadLetters(folder, filter, warn);
  if (json) printJson(outcome);
  else console.log(`Purged ${letters(outcome.purged)}.`);
};

const stepName = checkedBy((text) => (text === '' ? "Give a step's name" : undefined));

export default function (command: Command): void {
  command.description('List, replay or purge dead letters: the tuples that steps have rejected');
  const add = (name: string, description: string, action: Action): void => {
    command
      .command(name)
      .description(description)
      .argument('[name]', 'the topology, if the data directory holds several')
      .option('--step <step>', 'only those of this step (may be repeated)', repeatable(stepName))
      .option('--from <time>', 'only those rejected since then: ISO 8601, or a span such as 2h', parseTime)
      .option('--to <time>', 'only those rejected before then', parseTime)
      .option('--id <id>', 'only the one with this id (may be repeated)', repeatable(integerIn(0)))
      .addOption(dataDirOption())
      .addOption(jsonOption())
      .action((topology: string | undefined, flags: Flags) => {
        const { step: steps, id: ids, from, to } = flags;
        return action(findJobFolder(flags.dataDir, topology), { steps, ids, from, to }, flags);
      });
  };
  add('list', 'Print dead letters, oldest first', list);
  add('replay', 'Hand dead letters again to the steps that rejected them, in a live run', replay);
  add('purge', 'Delete dead letters', purge);
}
