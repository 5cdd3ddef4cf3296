// `freshet serve` in a child process.
import { serverFolderOf } from '../../src/server/job-folder.js';
import type { JobStatus } from '../../src/server/job/status.js';
import { liveRunOf } from '../../src/server/run-record.js';
import { tempDir, until } from './basics.js';
import { freshet, VerbProcess } from './cli.js';
import type { RunOptions } from './run.js';

/** A server whose broker and dashboard listen on any free ports, unless `args` name some. */
export class ServeProcess extends VerbProcess {
  readonly dataDir: string;
  brokerUrl = '';
  httpUrl = '';

  constructor(args: string[], { dataDir = tempDir(), ...options }: RunOptions) {
    const anyPort = args.includes('--broker') ? [] : ['--port', '0'];
    super(['serve', '--data-dir', dataDir, ...anyPort, '--http', '0', ...args], options);
    this.dataDir = dataDir;
  }

  /** Runs a verb on this server's data directory. */
  verb(...args: string[]): ReturnType<typeof freshet> {
    return freshet([...args, '--data-dir', this.dataDir]);
  }

  async status(name: string): Promise<JobStatus> {
    return (await (await fetch(`${this.httpUrl}/topologies/${name}/api/status`)).json()) as JobStatus;
  }

  /** Polls a topology's status until `holds` is true of it, and returns that status. */
  until(name: string, holds: (status: JobStatus) => unknown): Promise<JobStatus> {
    return until(async () => {
      const status = await this.status(name);
      return holds(status) ? status : undefined;
    });
  }
}

/** Starts a server for the current scope, and resolves when it takes commands. */
export async function startServe(args: string[] = [], options: RunOptions = {}): Promise<ServeProcess> {
  const server = new ServeProcess(args, options).killAtCleanup();
  const record = () => liveRunOf(serverFolderOf(server.dataDir));
  await server.started(() => record()?.pid === server.pid);
  [server.brokerUrl, server.httpUrl] = [record()!.broker[0]!, record()!.http!];
  return server;
}
