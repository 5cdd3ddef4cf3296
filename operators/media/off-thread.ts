// Runs slow JavaScript and WASM on worker threads, so that the main thread keeps answering the broker.
// A process has one pool. Threads start on demand and end when idle, so an unused implementation costs no memory.
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { Jobs, Reply, Request } from './worker.js';

const MAX_THREADS = Math.min(availableParallelism(), 4);
const IDLE_MS = 30_000;

const idle: { worker: Worker; retirement: NodeJS.Timeout }[] = [];
/** Bounded by the concurrency of the callers' `ctx.async`. */
const waiting: (() => void)[] = [];
let busy = 0;

function takeWorker(): Worker {
  const rested = idle.pop();
  if (rested) {
    clearTimeout(rested.retirement);
    rested.worker.ref();
    return rested.worker;
  }
  // Found through the package, because a thread needs the compiled file even when this one runs from source.
  const operators = dirname(createRequire(import.meta.url).resolve('freshet/operators'));
  return new Worker(join(operators, 'media', 'worker.js'), { execArgv: [] });
}

function rest(worker: Worker): void {
  const retire = (): void => {
    idle.splice(idle.indexOf(entry), 1);
    void worker.terminate();
  };
  const entry = { worker, retirement: setTimeout(retire, IDLE_MS).unref() };
  idle.push(entry);
  worker.unref();
}

async function ask(request: Request, signal?: AbortSignal): Promise<unknown> {
  signal?.throwIfAborted();
  const worker = takeWorker();
  try {
    worker.postMessage(request);
    const [reply] = (await once(worker, 'message', { signal })) as [Reply];
    if ('error' in reply) throw new Error(reply.error);
    rest(worker);
    return reply.result;
  } catch (error) {
    // The thread is not reused: it may still be working, or its WASM memory may be corrupt.
    void worker.on('error', () => {}).terminate();
    throw error;
  }
}

async function inTurn(request: Request, signal?: AbortSignal): Promise<unknown> {
  if (busy < MAX_THREADS) busy++;
  else await new Promise<void>((resolve) => waiting.push(resolve));
  try {
    return await ask(request, signal);
  } finally {
    const next = waiting.shift();
    if (next) next();
    else busy--;
  }
}

export function loadOffThread(job: keyof Jobs): Promise<unknown> {
  return inTurn({ job });
}

export function offThread<Name extends keyof Jobs>(
  job: Name,
  args: Parameters<Jobs[Name]>,
  signal: AbortSignal,
) {
  return inTurn({ job, args }, signal) as Promise<ReturnType<Jobs[Name]>>;
}
