// The measuring process. It takes one assignment, and ends when that is done or its parent has gone.
import { rmSync } from 'node:fs';
import { messageOf } from '../platform/errors.js';
import { loadBundle } from '../topology/bundle.js';
import type { Assignment, Finding } from './findings.js';
import { survey } from './survey.js';

const tell = (finding: Finding | 'done'): void => void process.send!(finding, () => {});

async function carryOut(assignment: Assignment): Promise<void> {
  process.on('exit', () => rmSync(assignment.scratchDir, { recursive: true, force: true }));
  try {
    await survey(await loadBundle(assignment.bundle), assignment, tell);
  } catch (error) {
    tell({ problem: `measuring stopped: ${messageOf(error)}` });
  }
  tell('done');
}

process.once('message', (assignment: Assignment) => void carryOut(assignment));
process.on('disconnect', () => process.exit());
