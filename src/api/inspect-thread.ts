// Building a user's pipe may start work, such as a timer or a connection. In a thread, all of it ends with the thread.
import { once } from 'node:events';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { PACKAGE_ROOT } from '../platform/installation.js';
import type { Bundle } from './bundle.js';
import type { OperatorStep, Topology } from './graph.js';
import { type Findings, uninspected } from './inspect.js';
import { RXJS_STEP } from './parts.js';

const WORKER_FILE = join(PACKAGE_ROOT, 'dist/src/api/inspect-worker.js');
const TIMEOUT_MS = 30_000;

export interface Inspection {
  bundle: Bundle;
  steps: string[];
}

/** Shipped operators declare their state. A user's are those whose code is in the bundle. */
function isUsers({ operator }: OperatorStep, { code }: Bundle): boolean {
  const builds = Object.values(operator.implementations).map(({ build }) => String(build));
  return (
    operator.name === RXJS_STEP ||
    builds.some((build) => code.includes(build) || build.endsWith('[native code] }'))
  );
}

/** Finds nothing if the thread fails. A node then refuses a pipe that needs state and has none. */
export async function inspectBundle(bundle: Bundle, topology: Topology): Promise<Findings> {
  const steps = uninspected(topology).filter((step) => isUsers(step, bundle));
  if (steps.length === 0) return {};
  const workerData: Inspection = { bundle, steps: steps.map(({ name }) => name) };
  const worker = new Worker(WORKER_FILE, { workerData, execArgv: [], stdout: true, stderr: true });
  const ended = new AbortController();
  const timer = setTimeout(() => ended.abort(), TIMEOUT_MS);
  worker.on('error', () => {}).on('exit', () => ended.abort());
  try {
    return ((await once(worker, 'message', { signal: ended.signal })) as [Findings])[0];
  } catch {
    return {};
  } finally {
    clearTimeout(timer);
    await worker.terminate();
  }
}
