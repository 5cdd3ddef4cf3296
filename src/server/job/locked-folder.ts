import { systemClock } from '../../platform/clock.js';
import { FreshetError } from '../../platform/errors.js';
import { lockFolder } from '../../platform/lock.js';
import type { Logger } from '../../platform/logger.js';
import { History } from '../history/history.js';
import { type JobFolder, pathIn, serverFolderOf } from '../job-folder.js';
import type { Print } from '../nodes/node-process.js';
import { OutputFile, type OutputLine } from '../output-file.js';
import { announce, liveRunOf, type RunRecord } from '../run-record.js';

/** A job's folder while this process hosts the job: its lock, its output and history, and the record that commands find it by. */
export class LockedFolder {
  readonly history: History;
  private readonly unlock: () => void;
  private readonly output: OutputFile;
  private removeRecord: (() => void) | undefined;

  /** `forward` also gets each line of the job's output. */
  constructor(
    private readonly folder: JobFolder,
    private readonly forward: (line: OutputLine) => void,
  ) {
    const serverPid = liveRunOf(serverFolderOf(folder.dataDir))?.pid;
    if (serverPid && liveRunOf(folder)?.pid === serverPid) {
      throw new FreshetError(
        `"${folder.name}" belongs to the server that is running on ${folder.dataDir}, as process ${serverPid}: ` +
          'update it with `freshet deploy`, or free it with `freshet remove`',
      );
    }
    this.unlock = lockFolder(pathIn(folder), `"${folder.name}"`);
    this.output = new OutputFile(folder);
    this.history = new History(pathIn(folder, 'history'), systemClock, (message) =>
      this.log('warn', message),
    );
  }

  readonly log: Logger = (level, message) => this.write({ level, message });

  readonly print: Print = (message, stream) => this.write({ level: 'info', message, stream });

  announce(token: string, run: Pick<RunRecord, 'broker' | 'http' | 'inputs'>): void {
    this.removeRecord = announce(this.folder, token, run);
  }

  release(): void {
    this.history.close();
    this.output.flush();
    this.removeRecord?.();
    this.unlock();
  }

  private write(line: Omit<OutputLine, 'time'>): void {
    const time = new Date().toISOString();
    this.output.append({ time, ...line });
    this.forward({ time, ...line, topology: this.folder.name });
  }
}
