import type { Command } from 'commander';
import { UsageError } from '../../platform/errors.js';
import { findJobFolder, serverFolderOf } from '../../server/job-folder.js';
import { readOutput } from '../../server/output-file.js';
import { integerIn } from '../flags.js';
import { outputDrained } from '../output.js';
import { addJobFlags, type JobFlags } from '../serve/flags.js';
import { asText } from '../service-output.js';
import { stopOnSignal } from '../signals.js';

interface Flags extends JobFlags {
  follow?: boolean;
  lines?: number;
  server?: boolean;
}

export default function (command: Command): void {
  command
    .description("Print a topology's recent messages, and what its code has printed")
    .option('-f, --follow', 'go on printing new lines, until Ctrl-C')
    .option('-n, --lines <n>', 'start this many lines from the end', integerIn(0))
    .option('--server', "print the server's own messages instead");
  addJobFlags(command).action(run);
}

async function run(name: string | undefined, flags: Flags): Promise<void> {
  const { dataDir, json, follow, lines: last, server } = flags;
  if (server && name !== undefined) throw new UsageError('give either a name or --server');
  const folder = server ? serverFolderOf(dataDir) : findJobFolder(dataDir, name);
  for await (const lines of readOutput(folder, {
    last,
    followUntil: follow ? stopOnSignal().signal : undefined,
  })) {
    const texts = lines.map((line) => (json ? `${JSON.stringify(line)}\n` : `${line.time}  ${asText(line)}`));
    process.stdout.write(texts.join(''));
    await outputDrained();
  }
}
