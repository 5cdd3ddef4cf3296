import type { Command } from 'commander';
import { initProject } from '../../tools/init.js';
import { jsonOption } from '../flags.js';
import { quoted } from '../format.js';
import { printJson } from '../output.js';

export default function (command: Command): void {
  command
    .description('Make a project with one topology and its test, overwriting nothing')
    .argument('[dir]', 'the folder, which is made if need be', '.')
    .addOption(jsonOption())
    .action(run);
}

function run(dir: string, { json }: { json?: boolean }): void {
  const files = initProject(dir);
  if (json) return printJson({ files });

  for (const [name, outcome] of Object.entries(files)) console.log(`${outcome.padEnd(8)}  ${name}`);
  const enter = dir === '.' ? [] : [`cd ${quoted(dir)}`];
  console.log(['\nNext:', ...enter, 'npm install', 'npm test', 'npm start -- --simulate'].join('\n  '));
}
