// The measuring process. It takes one assignment, and ends when that is done or its parent has gone.
import { rmSync } from 'node:fs';
import { messageOf } from '../../platform/errors.js';
import { loadBundle } from '../../api/bundle.js';
import type { ProfileOrder, Finding } from './findings.js';
import { survey } from './survey.js';

const tell = (finding: Finding | 'done'): void => void process.send!(finding, () => {});

async function carryOut(assignment: ProfileOrder): Promise<void> {
  process.on('exit', () => rmSync(assignment.scratchDir, { recursive: true, force: true }));
  try {
    await survey(await loadBundle(assignment.bundle), assignment, tell);
  } catch (error) {
    tell({ problem: `measuring stopped: ${messageOf(error)}` });
  }
  tell('done');
}

process.once('message', (assignment: ProfileOrder) => void carryOut(assignment));
process.on('disconnect', () => process.exit());
