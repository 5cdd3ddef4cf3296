// Starting a local node's process, and describing its end.
import { type ChildProcess, fork, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { Logger } from '../../platform/logger.js';
import type { Print } from './node-process.js';

const ENTRY = new URL('./local-node.js', import.meta.url);

/**
 * Left alone, glibc raises this threshold to fit the largest buffer that was freed, such as a state table. Such
 * buffers then fragment its heap, and a node with large state keeps about 60 MB that it does not use.
 */
const MALLOC = { MALLOC_MMAP_THRESHOLD_: String(256 * 2 ** 10) };

export interface ChildOptions {
  /** Takes each line that the node writes. */
  print: Print;
  markerFd: number | undefined;
  log: Logger;
}

export function forkNode(id: string, { print, markerFd, log }: ChildOptions): ChildProcess {
  const child = fork(ENTRY, [id], {
    env: { ...MALLOC, ...process.env },
    serialization: 'advanced',
    stdio: ['ignore', 'pipe', 'pipe', 'ipc', markerFd ?? 'ignore'],
    // Its own process group keeps a terminal's Ctrl-C from the node, so that its jobs can drain.
    detached: process.platform !== 'win32',
  });
  killWithParent(child, ({ message }) => log('warn', `node ${id} may outlive a killed run: ${message}`));
  for (const stream of ['stdout', 'stderr'] as const) {
    // A program that a topology has started may keep the pipe open.
    const input = (child[stream] as Socket | null)?.unref();
    if (input) createInterface({ input }).on('line', (line) => print(line, stream));
  }
  return child;
}

export function describeExit(code: number | null, signal: NodeJS.Signals | null): string {
  const ending = `its process ended with ${signal ?? `status ${code}`}`;
  // LMDB maps its file into memory, so a page that is missing gives a signal and no error.
  return signal === 'SIGBUS'
    ? `${ending}: the data.mdb of an embedded table may be cut short or unreadable`
    : ending;
}

/**
 * Kills `child` if this process dies first, which a child stuck in a loop cannot notice. A shell that waits on a
 * pipe from this process does so, in far less memory than a thread. Windows ends children with their parent.
 */
function killWithParent(child: ChildProcess, onError: (error: Error) => void): void {
  if (process.platform === 'win32' || child.pid === undefined) return;
  const shell = spawn('/bin/sh', ['-c', 'read -r _ || kill -9 "$0"', String(child.pid)], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  shell.on('error', onError).unref();
  shell.stdin.on('error', () => {});
  child.once('exit', () => shell.stdin.end('\n'));
}
