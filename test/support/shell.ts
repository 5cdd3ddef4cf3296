import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onCleanup } from './cleanup.js';

/** A user's environment, without what the npm that started the tests added to it. */
export function usersEnv(more: NodeJS.ProcessEnv = {}): NodeJS.ProcessEnv {
  const ofThisRun = /^npm_(?!config_(registry|cache|cafile|userconfig|.*proxy)$)|^VITEST|^NODE_ENV$/;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !ofThisRun.test(name)));
  const PATH = env.PATH!.split(':').filter((folder) => !folder.includes('node_modules'));
  return { ...env, PATH: PATH.join(':'), NO_COLOR: '1', ...more };
}

/** Runs a script in bash, and returns its output. Throws, with that output, at the first command that fails. */
export async function shell(
  script: string,
  { cwd, env = usersEnv() }: { cwd: string; env?: NodeJS.ProcessEnv },
): Promise<string> {
  const onError = `trap 'echo "failed: $BASH_COMMAND" >&2' ERR`;
  const bash = spawn('bash', ['-e', '-o', 'pipefail', '-c', `${onError}\n${script}`], {
    cwd,
    env,
    stdio: ['ignore', 'pipe', 'pipe'],
    detached: true,
  });
  let output = '';
  for (const stream of [bash.stdout, bash.stderr])
    stream.setEncoding('utf8').on('data', (text: string) => (output += text));

  const endLeftovers = () => {
    try {
      process.kill(-bash.pid!, 'SIGTERM');
    } catch {
      // There were none.
    }
  };
  let isOver = false;
  bash.once('exit', endLeftovers);
  onCleanup(() => void (isOver || endLeftovers()));
  const [code] = await once(bash, 'close');
  isOver = true;
  if (code !== 0) throw new Error(`bash ended with ${code}:\n${output}`);
  return output;
}
