import type { Command } from 'commander';
import { addRunFlags, type RunFlags } from '../run/flags.js';
import { exitSoon } from '../signals.js';

export default function (command: Command): void {
  command
    .description('Plan, deploy and run a topology until Ctrl-C')
    .argument('<file>', 'a topology file, or the name of a shipped one, such as stats');
  addRunFlags(command).action(async (file: string, flags: RunFlags) => {
    const { runInForeground } = await import('../run/foreground.js');
    await runInForeground(file, flags).finally(exitSoon);
  });
}
