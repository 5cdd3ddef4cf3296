import { fileURLToPath } from 'node:url';
import { startProgram } from '../../../test/support/program.js';
import type { Start } from '../../support/subject.js';

export function bareCallback(job: 'smooth' | 'nothing'): Start {
  const file = fileURLToPath(new URL('./callback.js', import.meta.url));
  return async (url) => {
    const { pid } = await startProgram([process.execPath, file, job, url], /subscribed/);
    return { pids: [pid] };
  };
}
