// The reference of verbs and flags, from the same definitions as --help.
import { Command } from 'commander';
import { addBrokerFlags } from '../../dist/src/cli/broker-flags.js';
import { programWith, VERBS } from '../../dist/src/cli/program.js';
import { code, sentence, table } from './markdown.js';

const BROKER_FLAGS = addBrokerFlags(new Command()).options.map(({ long }) => long);
/** The page describes these once, under "Common flags". `--broker` stands for all of `BROKER_FLAGS`. */
const COMMON_FLAGS = ['--broker', '--data-dir', '--json'];

function rowOf({ description, argChoices, defaultValue }, name) {
  const notes = [
    sentence(description.replace(/--[a-z-]+|\bFRESHET_\w+/g, code).replaceAll('*', '\\*')),
    argChoices && `One of ${argChoices.map(code).join(', ')}`,
    defaultValue !== undefined && `Default ${code(defaultValue)}`,
  ];
  return [code(name), notes.filter(Boolean).join('. ')];
}

function sectionOf(verb) {
  // The subcommands of a verb all take the same arguments.
  const [taker = verb] = verb.commands;
  const actions = verb.commands.map((each) => `- ${code(each.name())}: ${each.description()}.\n`).join('');
  const operands = taker.registeredArguments.map((operand) => {
    const name = operand.name() + (operand.variadic ? '...' : '');
    return rowOf(operand, operand.required ? `<${name}>` : `[${name}]`);
  });
  const shown = taker.options.filter(({ hidden }) => !hidden);
  const flags = shown
    .filter(({ long }) => !COMMON_FLAGS.includes(long) && !BROKER_FLAGS.includes(long))
    .map((option) => rowOf(option, option.flags));
  const common = COMMON_FLAGS.filter((flag) => shown.some(({ long }) => long === flag));
  return [
    `### ${verb.name()}`,
    `${verb.description()}.`,
    actions,
    table(['Argument', 'Meaning'], [...operands, ...flags]),
    common.length > 0 && `[Common flags](#common-flags): ${common.map(code).join(', ')}.`,
  ]
    .filter(Boolean)
    .join('\n\n');
}

export async function verbReference() {
  const { commands } = await programWith(VERBS);
  const index = commands.map((verb) => `[${code(verb.name())}](#${verb.name()})`).join(' · ');
  return [index, ...commands.map(sectionOf)].join('\n\n');
}
