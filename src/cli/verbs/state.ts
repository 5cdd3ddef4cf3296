import type { Command } from 'commander';
import { printable } from '../../platform/logger.js';
import type { StateEntry } from '../../state/query/entry.js';
import { openState } from '../../tools/state.js';
import { dataDirOption, jsonOption } from '../flags.js';
import { outputDrained, warn } from '../output.js';

interface Flags {
  dataDir: string;
  json?: boolean;
  prefix?: string;
}

function asText({ key, node, value, named, truncated }: StateEntry): string {
  const parts = [key || '""', node && `on ${node}`, JSON.stringify(value), named && JSON.stringify(named)];
  return printable([...parts, truncated && '(cut short)'].filter(Boolean).join('  '));
}

function print(entries: StateEntry[], { json }: Flags): void {
  if (entries.length === 0) return;
  process.stdout.write(
    `${entries.map((entry) => (json ? JSON.stringify(entry) : asText(entry))).join('\n')}\n`,
  );
}

/** The topology's name comes first, and is the one argument that may be left out. */
function withName(command: Command, wanted: string[]): [name: string | undefined, ...rest: string[]] {
  const { args } = command;
  if (args.length < wanted.length) command.error(`error: give ${wanted.join(' and ')}`);
  return args.length > wanted.length ? (args as [string, ...string[]]) : [undefined, ...args];
}

async function get(command: Command): Promise<void> {
  const [name, step, key] = withName(command, ['a step', 'a key']);
  const flags = command.opts<Flags>();
  const state = await openState(flags.dataDir, name, warn);
  const { others = [], warning, ...entry } = await state.get(step!, key!);
  print([entry, ...others], flags);
  if (warning) warn(warning);
}

async function list(command: Command): Promise<void> {
  const [name, step] = withName(command, ['a step']);
  const flags = command.opts<Flags>();
  const state = await openState(flags.dataDir, name, warn);
  const warnings = new Set<string>();
  let [cursor, isEmpty] = [undefined as string | undefined, true];
  do {
    const page = await state.list(step!, { prefix: flags.prefix, cursor });
    print(page.entries, flags);
    if (page.warning) warnings.add(page.warning);
    [cursor, isEmpty] = [page.cursor, isEmpty && page.entries.length === 0];
    await outputDrained();
  } while (cursor);
  for (const warning of warnings) warn(`keys may be missing: ${warning}`);
  if (warnings.size > 0) process.exitCode = 1;
  else if (isEmpty && !flags.json) console.error('No keys.');
}

export default function (command: Command): void {
  command.description('Show the state that a step keeps for each key');
  const add = (name: string, description: string): Command =>
    command
      .command(name)
      .description(description)
      .argument('[name]', 'the topology, if the data directory holds several')
      .argument('[step]', 'the step, or STEP@NODE for one copy of an onEach step')
      .addOption(dataDirOption())
      .addOption(jsonOption());
  const getting = add('get', "Print one key's state")
    .usage('[options] [name] <step> <key>')
    .argument('[key]', 'the key; for one from series, SENSOR/NAME')
    .action(() => get(getting));
  const listing = add('list', 'Print every key with its state, in no particular order')
    .usage('[options] [name] <step>')
    .option('--prefix <text>', 'only the keys that start with this')
    .action(() => list(listing));
}
