import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { Start, Subject } from '../../support/subject.js';

/** Runs Node with `args`, and resolves once it has printed `sign`. */
export async function startProgram(args: string[], sign: string): Promise<Subject> {
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  const kill = (): void => void child.kill('SIGKILL');
  process.once('exit', kill);
  const closed = once(child, 'close').finally(() => process.off('exit', kill));
  let output = '';
  await new Promise<void>((resolve, reject) => {
    child.stdout.on('data', (text: Buffer) => (output += text.toString()).includes(sign) && resolve());
    void closed.then(() => reject(new Error(`${args[0]} has ended:\n${output}`)));
  });
  return { pids: [child.pid!], kill: () => (kill(), closed) };
}

export function bareCallback(job: 'smooth' | 'nothing'): Start {
  const file = fileURLToPath(new URL('./callback.js', import.meta.url));
  return (url) => startProgram([file, job, url], 'subscribed');
}
