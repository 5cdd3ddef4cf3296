// The thread in which `loadBundle` inspects the pipes of a topology's steps.
import { parentPort, workerData } from 'node:worker_threads';
import { type Bundle, importBundle } from './bundle.js';
import { inspectSteps, uninspected } from './inspect.js';

// Work that a pipe starts may fail here, away from its node. That must not end the inspection.
process.on('uncaughtException', () => {});

const { bundle, steps } = workerData as { bundle: Bundle; steps: string[] };
const topology = await importBundle(bundle);
const findings = await inspectSteps(uninspected(topology).filter(({ name }) => steps.includes(name)));
// The answer gets this thread terminated. Node 26 crashes if that happens while an asynchronous module is finishing.
setImmediate(() => parentPort!.postMessage(findings));
