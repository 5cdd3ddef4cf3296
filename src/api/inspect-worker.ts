import { parentPort, workerData } from 'node:worker_threads';
import { importBundle } from './bundle.js';
import type { Inspection } from './inspect-thread.js';
import { inspectSteps, uninspected } from './inspect.js';

// Work that a pipe starts may well fail here, away from its node.
process.on('uncaughtException', () => {});

const { bundle, steps } = workerData as Inspection;
const topology = await importBundle(bundle);
parentPort!.postMessage(await inspectSteps(uninspected(topology).filter(({ name }) => steps.includes(name))));
