import { type Command, Option } from 'commander';
import { dataDirOption, jsonOption, numberIn } from '../flags.js';

export interface JobFlags {
  dataDir: string;
  json?: boolean;
}

/** The argument and flags of a verb that acts on one topology. */
export const addJobFlags = (command: Command): Command =>
  command
    .argument('[name]', 'the topology, if there are several')
    .addOption(dataDirOption())
    .addOption(jsonOption());

export const readyWithinOption = (): Option =>
  new Option('--ready-within <s>', 'go back to the running version if this one is not ready by then')
    .argParser(numberIn(0.001, 86_400))
    .default(30);
