// Finds the jobs that a server is to host. A store that is given with `--checkpoints` lists their names under
// `_server/jobs/`, so that a server which shares nothing else with the last one can find them.
import type { BlobStore } from '../../stores/blob-store.js';
import { type JobFolder, hasRunIn, jobFoldersIn, serverFolderOf } from '../job-folder.js';
import { openCheckpoints, openLastCheckpoints } from './checkpoint-location.js';
import { JobStore } from './job-store.js';

const INDEX = 'jobs/';

export class JobIndex {
  private readonly shared: BlobStore | undefined;

  constructor(
    private readonly dataDir: string,
    private readonly checkpointsUrl: string | undefined,
  ) {
    if (checkpointsUrl !== undefined) this.shared = openCheckpoints(serverFolderOf(dataDir), checkpointsUrl);
  }

  /** Every job that has run here, or that the shared store lists. */
  async list(): Promise<JobFolder[]> {
    const { dataDir } = this;
    const listed = (await this.shared?.list(INDEX))?.map((name) => name.slice(INDEX.length)) ?? [];
    const names = new Set([...jobFoldersIn(dataDir).map(({ name }) => name), ...listed]);
    return [...names].sort().map((name) => ({ dataDir, name }));
  }

  /** Whether the job has been deployed to a server, and not removed since. */
  async isDeployed(folder: JobFolder): Promise<boolean> {
    const blobs = hasRunIn(folder)
      ? await openLastCheckpoints(folder, this.checkpointsUrl)
      : openCheckpoints(folder, this.checkpointsUrl);
    return (await JobStore.open(blobs)).record.wanted !== undefined;
  }

  async add({ name }: JobFolder): Promise<void> {
    await this.shared?.putIfAbsent(INDEX + name, new Uint8Array());
  }

  async delete({ name }: JobFolder): Promise<void> {
    await this.shared?.delete(INDEX + name);
  }
}
