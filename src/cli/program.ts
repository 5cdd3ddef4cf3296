import { Command } from 'commander';
import { VERSION } from '../platform/installation.js';

export const VERBS = [
  'run',
  'check',
  'init',
  'serve',
  'deploy',
  'status',
  'logs',
  'stop',
  'start',
  'remove',
  'versions',
  'rollback',
  'shutdown',
  'feed',
  'peek',
  'replay',
  'rejected',
  'state',
  'backup',
  'restore',
  'parse',
  'open',
  'plan',
  'select',
  'profile',
  'bench',
  'node',
  'key',
];

/** A verb's module describes its flags and action on the command that it is given. */
type VerbModule = { default: (command: Command) => void };

export async function programWith(verbs: readonly string[]): Promise<Command> {
  const program = new Command('freshet')
    .description('Runs sensor pipelines across small machines, and loses no reading.')
    .version(VERSION)
    .showHelpAfterError('(add --help to see the usage)')
    .exitOverride();
  for (const verb of verbs) {
    const module = (await import(`./verbs/${verb}.js`)) as VerbModule;
    module.default(program.command(verb));
  }
  return program;
}
