// `freshet serve`: a job manager with any number of jobs.
import { addAbortListener, once } from 'node:events';
import { inspect } from 'node:util';
import type { Launcher } from '../../server/detach.js';
import { serverFolderOf } from '../../server/job-folder.js';
import { JobManager } from '../../server/job-manager.js';
import { OutputFile, type OutputLine } from '../../server/output-file.js';
import { redactUrl } from '../../transport/mqtt/faults.js';
import { ignoreClosedOutput } from '../output.js';
import { serverConfigFrom } from '../run/config.js';
import type { ServerFlags } from '../run/flags.js';
import { writeLine } from '../service-output.js';
import { stopOnSignal } from '../signals.js';
import { showAddresses } from './addresses.js';

/** `launcher` is the `serve --detach` that started this process, if one did. */
export async function serve(flags: ServerFlags, launcher?: Launcher): Promise<void> {
  const { signal } = stopOnSignal({ outlivesTerminal: true });
  ignoreClosedOutput();
  const ownFile = new OutputFile(serverFolderOf(flags.dataDir));
  const manager = new JobManager(serverConfigFrom(flags, process.env, 'serve'), (line: OutputLine) => {
    if (line.topology === undefined) ownFile.append(line);
    if (launcher) launcher.send({ line });
    else writeLine(flags.logFormat, line);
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
    const addresses = {
      pid: process.pid,
      broker: manager.broker.urls.map(redactUrl).join(','),
      http: manager.url,
    };
    if (launcher) launcher.send({ addresses });
    else showAddresses(addresses, flags, 'Ctrl-C stops it.');
    if (!stopRequest.signal.aborted) await once(stopRequest.signal, 'abort');
    if (manager.failure) throw manager.failure;
  } finally {
    await manager.close();
    ownFile.flush();
  }
}
