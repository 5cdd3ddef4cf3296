import { findJobFolder } from '../server/job-folder.js';
import { openLastCheckpoints } from '../server/job/checkpoint-location.js';
import { JobStore } from '../server/job/job-store.js';

/** A job's kept versions, oldest first, whether or not it is running. */
export async function listVersions(dataDir: string, name: string | undefined) {
  const { record } = await JobStore.open(await openLastCheckpoints(findJobFolder(dataDir, name)));
  return record.versions.map(({ version, deployedAt, source, digest, settings }) => {
    return { version, current: version === record.current, deployedAt, source, digest, settings };
  });
}
