// The measuring process. It takes one order, and ends when the order is done or its parent has gone.
import { rmSync } from 'node:fs';
import { messageOf } from '../../platform/errors.js';
import { loadBundle } from '../../api/bundle.js';
import type { ProfileOrder, Finding } from './findings.js';
import { profileTopology } from './profile-topology.js';

const report = (finding: Finding | 'done'): void => void process.send!(finding, () => {});

async function run(order: ProfileOrder): Promise<void> {
  process.on('exit', () => rmSync(order.scratchDir, { recursive: true, force: true }));
  try {
    await profileTopology(await loadBundle(order.bundle), order, report);
  } catch (error) {
    report({ problem: `measuring stopped: ${messageOf(error)}` });
  }
  report('done');
}

process.once('message', (order: ProfileOrder) => void run(order));
process.on('disconnect', () => process.exit());
