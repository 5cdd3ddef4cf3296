// The child process that runs a topology's code for the server. It takes one order, and ends with its parent.
import { jobGraphOf } from '../../api/job-graph.js';
import { messageOf } from '../../platform/errors.js';
import { loadAndCheck } from '../topology-file.js';
import type { Order, Reply } from './process.js';
import { simulate } from './simulator.js';

const reply = (message: Reply): void => void process.send!(message, () => {});

async function carryOut(order: Order): Promise<void> {
  const { bundle } = order;
  if (order.kind === 'describe') {
    const topology = jobGraphOf(await loadAndCheck(bundle), order.topicOverride);
    // The parent ends this process once it has the reply, so what the code has printed must be out by then.
    for (const stream of [process.stdout, process.stderr])
      await new Promise((done) => stream.write('', done));
    return reply({ result: { topology, findings: bundle.findings } });
  }
  const { signal } = new AbortController();
  await simulate(bundle, { ...order, signal, log: (...log) => reply({ log }) });
}

const fail = (error: unknown): void => reply({ error: messageOf(error) });

process.once('message', (order: Order) => void carryOut(order).catch(fail));
process.on('uncaughtException', fail);
process.on('unhandledRejection', () => {});
process.on('disconnect', () => process.exit());
