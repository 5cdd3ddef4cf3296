// The reference of verbs and flags, from the same definitions as --help.
import { Command } from 'commander';
import { addBrokerFlags } from '../../dist/src/cli/broker-flags.js';
import { programWith, VERBS } from '../../dist/src/cli/program.js';
import { code, sentence, table } from './markdown.js';

const BROKER_FLAGS = addBrokerFlags(new Command()).options.map(({ long }) => long);
const BROKER_ROW = ['`--broker <url>` and the like', 'See [Choosing a broker](mqtt.md#choosing-a-broker)'];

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
  const flags = taker.options.flatMap((option) => {
    if (option.long === '--broker') return [BROKER_ROW];
    return option.hidden || BROKER_FLAGS.includes(option.long) ? [] : [rowOf(option, option.flags)];
  });
  const rows = table(['Argument', 'Meaning'], [...operands, ...flags]);
  return `### ${verb.name()}\n\n${verb.description()}.\n\n${actions && `${actions}\n`}${rows}`;
}

export async function verbReference() {
  const { commands } = await programWith(VERBS);
  const index = commands.map((verb) => `[${code(verb.name())}](#${verb.name()})`).join(' · ');
  return [index, ...commands.map(sectionOf)].join('\n\n');
}
