// Measuring runs in a process of its own. So the CPU time is the operator's alone, the caller's thread stays free,
// a crash or an endless loop harms nothing, and the libraries of unused implementations leave memory with it.
import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../../platform/errors.js';
import { PACKAGE_ROOT } from '../../platform/installation.js';
import type { ProfileOrder, Finding, Findings } from './findings.js';

/** Always the compiled file, even when a test runs this module as TypeScript. */
const CHILD_FILE = join(PACKAGE_ROOT, 'dist/src/worker/profiling/child.js');

/** Adds to `findings` as they come. Says whether they are worth keeping: not after a crash or an abort. */
export async function measure(
  order: Omit<ProfileOrder, 'scratchDir'>,
  findings: Findings,
  signal?: AbortSignal,
): Promise<boolean> {
  const scratchDir = join(tmpdir(), `freshet-profile-${randomUUID()}`);
  const child = fork(CHILD_FILE, {
    execArgv: ['--expose-gc'],
    serialization: 'advanced',
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    killSignal: 'SIGKILL',
    signal,
  });
  const kill = (): boolean => child.kill('SIGKILL');
  let timer: NodeJS.Timeout | undefined;
  process.on('exit', kill);
  try {
    const { keep, problem } = await new Promise<{ keep: boolean; problem?: string }>((resolve) => {
      const { limitMs } = order.effort;
      timer = setTimeout(resolve, limitMs, { keep: true, problem: `it took over ${limitMs / 1_000} s` });
      child
        .on('message', (message: Finding | 'done') =>
          message === 'done' ? resolve({ keep: true }) : findings.add(message),
        )
        .on('error', (error) => resolve({ keep: false, problem: messageOf(error) }))
        .on('close', (code, by) => resolve({ keep: false, problem: `its process ended with ${by ?? code}` }))
        .send({ ...order, scratchDir } satisfies ProfileOrder);
    });
    if (problem && !signal?.aborted) findings.add({ problem: `measuring stopped: ${problem}` });
    return keep;
  } finally {
    clearTimeout(timer);
    process.off('exit', kill);
    kill();
    await rm(scratchDir, { recursive: true, force: true, maxRetries: 2 });
  }
}
