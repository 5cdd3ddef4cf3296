// Runs a topology's code in a child process, so that nothing it does can harm the server.
import { fork } from 'node:child_process';
import { addAbortListener } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Bundle } from '../../api/bundle.js';
import type { BrokerSettings } from '../../api/context.js';
import { FreshetError } from '../../platform/errors.js';
import { PACKAGE_ROOT } from '../../platform/installation.js';
import type { Logger } from '../../platform/logger.js';

const CHILD = join(PACKAGE_ROOT, 'dist/src/server/user-code/child.js');

export type Order = { bundle: Bundle } & (
  { kind: 'describe'; topicOverride?: string } | { kind: 'simulate'; broker: BrokerSettings; rate?: number }
);

export type Reply = { result: unknown } | { error: string } | { log: Parameters<Logger> };

export interface ChildOptions {
  /** Kills the process. The call then rejects with the signal's reason. */
  signal?: AbortSignal;
  log?: Logger;
  /** Gets each line that the topology's code prints. */
  print?: (line: string, stream: 'stdout' | 'stderr') => void;
}

/** Settles once the process has ended. It has this process's environment, which topologies may read. */
export function runInChild(order: Order, { signal, log, print }: ChildOptions): Promise<unknown> {
  const output = print ? 'pipe' : 'ignore';
  const child = fork(CHILD, {
    execArgv: [],
    serialization: 'advanced',
    stdio: ['ignore', output, output, 'ipc'],
  });
  for (const stream of ['stdout', 'stderr'] as const) {
    const input = child[stream];
    if (input) createInterface({ input }).on('line', (line) => print!(line, stream));
  }

  return new Promise((resolve, reject) => {
    let settle: (() => void) | undefined;
    function end(outcome: () => void): void {
      settle ??= outcome;
      child.kill('SIGKILL');
    }
    const listener = signal && addAbortListener(signal, () => end(() => reject(signal.reason as Error)));
    child.on('message', (reply: Reply) => {
      // The topology's code can send messages too, as `process.send('ready')` does for a process manager.
      if (typeof reply !== 'object' || reply === null) return;
      if ('result' in reply) end(() => resolve(reply.result));
      else if ('error' in reply) end(() => reject(new FreshetError(reply.error)));
      else if ('log' in reply && Array.isArray(reply.log)) log?.(...reply.log);
    });
    child.on('error', reject).on('exit', (code, killedBy) => {
      listener?.[Symbol.dispose]();
      if (settle) return settle();
      reject(
        new FreshetError(`the topology's code ended its process, with ${killedBy ?? `exit status ${code}`}`),
      );
    });
    child.send(order, () => {});
  });
}
