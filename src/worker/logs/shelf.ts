import { join } from 'node:path';
import { randomName } from '../../platform/random.js';
import type { LogName } from '../../protocol/membership.js';
import type { Folder } from '../../log/folder.js';
import { Log } from '../../log/log.js';
import { stepNameOf } from '../../api/execution-graph.js';
import { withStepName } from '../../api/renames.js';
import type { NodePlatform } from '../platform.js';

/** A renamed log has an empty file whose name is this, and then the name that its step had at first. */
const FIRST_NAME = 'first-name-';

/** The name that a log's step had when the log was created, if it has been renamed since. */
export const firstNameIn = (folder: Folder): string | undefined =>
  folder
    .list()
    .find((name) => name.startsWith(FIRST_NAME))
    ?.slice(FIRST_NAME.length);

/** The folders of one topology's logs on this machine, whether or not a step still uses them. */
export class Shelf {
  private readonly path: string;

  constructor(
    private readonly platform: NodePlatform,
    topologyFolder: string,
  ) {
    this.path = join(topologyFolder, 'logs');
  }

  list(): LogName[] {
    return this.platform.listFolders(this.path).flatMap((name) => {
      const [, kind, id] = /^(source|buffer)-(.+)$/.exec(name) ?? [];
      return id ? [{ kind, id } as LogName] : [];
    });
  }

  open(log: LogName): Folder {
    // A source that has filled the disk is trimmed only once the buffer after it has been written.
    return this.platform.openFolder(this.pathOf(log), log.kind === 'source' ? 1 : 0.5);
  }

  /** Opens a log that no step has open, for one look. */
  async inspect<T>(
    name: LogName,
    warn: (message: string) => void,
    look: (log: Log<unknown>) => T,
  ): Promise<T> {
    const session = randomName(this.platform.random);
    const log = Log.open(this.open(name), { maxBytes: Infinity, session, warn });
    try {
      return look(log);
    } finally {
      await log.close();
    }
  }

  /** Gives a step that has no log the one that it had under a former name. */
  async takeOver(log: LogName, formerNames: readonly string[]): Promise<void> {
    const ids = this.list().flatMap(({ kind, id }) => (kind === log.kind ? id : []));
    const id = formerNames.map((name) => withStepName(log.id, name)).find((each) => ids.includes(each));
    if (!id || ids.includes(log.id)) return;
    const folder = this.open({ ...log, id });
    try {
      const marker = FIRST_NAME + (firstNameIn(folder) ?? stepNameOf(id));
      folder.truncate(marker, 0);
      await folder.sync([marker]);
    } finally {
      folder.close();
    }
    this.platform.rename(folder.path, this.pathOf(log));
  }

  remove(log: LogName): void {
    this.platform.remove(this.pathOf(log));
  }

  /** The two kinds hold different records, so a step that changes its kind starts another log. */
  private pathOf({ kind, id }: LogName): string {
    return join(this.path, `${kind}-${id}`);
  }
}
