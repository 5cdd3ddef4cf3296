import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';

/** A user's environment, without what the npm that started the tests added to it. */
export function usersEnv(more = {}) {
  const ofThisRun = /^npm_(?!config_(registry|cache|cafile|userconfig|.*proxy)$)|^VITEST|^NODE_ENV$/;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !ofThisRun.test(name)));
  const PATH = env.PATH.split(':').filter((folder) => !folder.includes('node_modules'));
  return { ...env, PATH: PATH.join(':'), NO_COLOR: '1', ...more };
}

/** Runs a script in bash, and gives its output. It throws, with that output, at the first command that fails. */
export async function shell(script, { cwd, env = usersEnv() }) {
  const onError = `trap 'echo "failed: $BASH_COMMAND" >&2' ERR`;
  const bash = spawn('bash', ['-e', '-o', 'pipefail', '-c', `${onError}\n${script}`], {
    cwd,
    env,
    stdio: ['ignore', 'pipe', 'pipe'],
    detached: true,
  });
  let output = '';
  for (const stream of [bash.stdout, bash.stderr])
    stream.setEncoding('utf8').on('data', (text) => (output += text));

  const endLeftovers = () => {
    try {
      process.kill(-bash.pid, 'SIGTERM');
    } catch {
      // There were none.
    }
  };
  let isOver = false;
  bash.once('exit', endLeftovers);
  onTestFinished(() => void (isOver || endLeftovers()));
  const [code] = await once(bash, 'close');
  isOver = true;
  if (code !== 0) throw new Error(`bash ended with ${code}:\n${output}`);
  return output;
}
