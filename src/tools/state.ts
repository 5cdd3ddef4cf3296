import { assertNotStandby, sendCommand } from '../server/client.js';
import { findJobFolder } from '../server/job-folder.js';
import { openLastCheckpoints } from '../server/job/checkpoint-location.js';
import { liveRunOf } from '../server/run-record.js';
import type { StateQueries } from '../state/query/queries.js';

/** A job's state, through its live `run` or `serve`, or else from its last checkpoint. */
export async function openState(
  dataDir: string,
  name: string | undefined,
  warn: (message: string) => void,
): Promise<Pick<StateQueries, 'get' | 'list'>> {
  assertNotStandby(dataDir);
  const folder = findJobFolder(dataDir, name);
  if (liveRunOf(folder)) {
    return {
      get: (step, key) => sendCommand(folder, 'getState', { step, key }),
      list: (step, options) => sendCommand(folder, 'listState', { step, ...options }),
    };
  }
  const { queryLastCheckpoint } = await import('../server/job/stored-state.js');
  const state = await queryLastCheckpoint(await openLastCheckpoints(folder));
  warn(`"${folder.name}" is not running, so this is its last checkpoint`);
  return state;
}
