// Checks and rewrites the command line before it is parsed.
import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { UsageError } from '../platform/errors.js';
import { shippedNames } from '../server/shipped-topologies.js';

/** npm has settings of these names too, so they may have come from an .npmrc. */
const SHARED_WITH_NPM = ['--ca', '--cert'];

const variableOf = (flag: string): string =>
  `npm_config_${flag.replace(/^--(no-)?/, '').replaceAll('-', '_')}`;

/** npm keeps the flags that come before `--`, and passes them on only as `npm_config_*` variables. */
export function checkNpmFlags(program: Command, args: readonly string[], env: NodeJS.ProcessEnv): void {
  if (env.npm_lifecycle_event !== 'start') return;
  const ours = new Set(program.commands.flatMap(({ options }) => options.flatMap(({ long }) => long ?? [])));
  const swallowed = [...ours]
    .filter((flag) => !SHARED_WITH_NPM.includes(flag) && variableOf(flag) in env)
    .join(' ');
  if (!swallowed) return;
  // In a user's project, the script itself names the verb and the file.
  const startsWithVerb = program.commands.some((verb) => verb.name() === args[0]);
  const first = env.npm_package_name === 'freshet' ? args.slice(0, startsWithVerb ? 2 : 1) : [];
  const corrected = ['npm start --', ...first, swallowed, '…'].join(' ');
  throw new UsageError(`npm kept ${swallowed} for itself. Put "--" before the flags: ${corrected}`);
}

/** A first argument that is a file, or names a shipped topology, means `run`. */
export function withImpliedRun(args: string[], verbs: readonly string[]): string[] {
  const [first] = args;
  if (first === undefined || verbs.includes(first)) return args;
  const isTopology = existsSync(first) || /\.[cm]?[jt]s$/.test(first) || shippedNames().includes(first);
  return isTopology ? ['run', ...args] : args;
}
