import { randomName } from '../../platform/random.js';
import type { LogName, StoredLog } from '../../protocol/membership.js';
import type { Folder } from '../../log/folder.js';
import { keptAmong } from '../../log/history.js';
import { Log } from '../../log/log.js';
import { logIdAmong } from '../../log/log-id.js';
import { segmentsAmong } from '../../log/segment.js';
import { stepNameOf } from '../../api/execution-graph.js';
import { withStepName } from '../../api/renames.js';
import type { WorkerContext } from '../context.js';
import { logPath, logsIn } from './layout.js';

/** A renamed log holds an empty file, named by this prefix and the name that its step had at first. */
export const FIRST_NAME = 'first-name-';

/** The name that a log's step had when the log was created, if it has been renamed since. */
export const firstNameIn = (folder: Folder): string | undefined =>
  folder
    .list()
    .find((name) => name.startsWith(FIRST_NAME))
    ?.slice(FIRST_NAME.length);

/** The folders of one job's logs on this machine, whether or not a step still uses them. */
export class LogDirectory {
  constructor(private readonly context: WorkerContext) {}

  list(): StoredLog[] {
    const { folder, platform } = this.context;
    return logsIn(folder, (path) => platform.listFolders(path)).map((log) => {
      const names = platform.listFolders(logPath(folder, log));
      const [oldest] = [...keptAmong(names), ...segmentsAmong(names)];
      return { ...log, logId: logIdAmong(names), firstKept: oldest?.first ?? 0 };
    });
  }

  open(log: LogName): Folder {
    // A buffer may use more of the disk's headroom: a source is trimmed only once the buffer after it is written.
    return this.context.platform.openFolder(
      logPath(this.context.folder, log),
      log.kind === 'source' ? 1 : 0.5,
    );
  }

  /** Opens a log that no step has open, for the length of one call. */
  async inspect<T>(name: LogName, read: (log: Log<unknown>) => T): Promise<T> {
    const { platform, coordinator } = this.context;
    const session = randomName(platform.random);
    const log = Log.open(this.open(name), { maxBytes: Infinity, session, warn: coordinator.warn });
    try {
      return read(log);
    } finally {
      await log.close();
    }
  }

  /** Gives a step that has no log the one that it had under a former name, or else the one that it last read. */
  async takeOver(log: LogName, formerNames: readonly string[], lastRead?: string): Promise<void> {
    const logs = this.list().filter(({ kind }) => kind === log.kind);
    const ids = logs.map(({ id }) => id);
    const id =
      formerNames.map((name) => withStepName(log.id, name)).find((each) => ids.includes(each)) ??
      logs.find(({ logId }) => lastRead && logId === lastRead)?.id;
    if (!id || ids.includes(log.id)) return;
    const folder = this.open({ ...log, id });
    try {
      const marker = FIRST_NAME + (firstNameIn(folder) ?? stepNameOf(id));
      folder.truncate(marker, 0);
      await folder.sync([marker]);
    } finally {
      folder.close();
    }
    this.context.platform.rename(folder.path, logPath(this.context.folder, log));
  }

  remove(log: LogName): void {
    this.context.platform.remove(logPath(this.context.folder, log));
  }
}
