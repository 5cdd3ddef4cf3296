import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { createKeyFile } from '../../stores/keys.js';
import { keyFileOption, type KeyFlags, keyPathOf } from '../key-flags.js';
import { dataDirOption } from '../flags.js';

export default function (command: Command): void {
  command
    .description('Make the cluster key that a run and its remote nodes share')
    .addOption(keyFileOption())
    .addOption(dataDirOption())
    .action((flags: KeyFlags) => {
      const path = keyPathOf(flags);
      const existed = existsSync(path);
      createKeyFile(path);
      console.log(existed ? `${path} already holds a key, which is kept.` : `Made a cluster key in ${path}.`);
      console.log('Copy it to each machine over a safe channel: whoever has it can run code on every node.');
    });
}
