// `freshet serve`: a job manager with any number of jobs.
import { addAbortListener, once } from 'node:events';
import { inspect } from 'node:util';
import { redactUrl } from '../transport/mqtt/faults.js';
import type { ServerConfig } from './config.js';
import type { Addresses } from './detach.js';
import { serverFolderOf } from './job-folder.js';
import { JobManager } from './job-manager.js';
import { OutputFile, type OutputLine } from './output-file.js';

export interface ServeOptions {
  signal: AbortSignal;
  write: (line: OutputLine) => void;
  onOpen: (addresses: Addresses) => void;
}

/** Resolves when the server has stopped. */
export async function serve(config: ServerConfig, { signal, write, onOpen }: ServeOptions): Promise<void> {
  const ownFile = new OutputFile(serverFolderOf(config.dataDir));
  const manager = new JobManager(config, (line) => {
    if (line.topology === undefined) ownFile.append(line);
    write(line);
  });
  const { stopRequest, log } = manager;
  addAbortListener(signal, () => stopRequest.abort());
  // One job's stray failure must not end the others.
  process.on('unhandledRejection', (reason) => log('error', inspect(reason)));
  process.on('uncaughtExceptionMonitor', (error) => {
    ownFile.append({ time: new Date().toISOString(), level: 'error', message: inspect(error) });
    ownFile.flush();
  });

  try {
    await manager.open();
    onOpen({ pid: process.pid, broker: manager.broker.urls.map(redactUrl).join(','), http: manager.url });
    if (!stopRequest.signal.aborted) await once(stopRequest.signal, 'abort');
    if (manager.failure) throw manager.failure;
  } finally {
    await manager.close();
    ownFile.flush();
  }
}
