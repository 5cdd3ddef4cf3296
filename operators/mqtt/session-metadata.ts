// MQTT has no way to ask a broker about a session, so a source stores what it needs to know in a file on its node.
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { replaceFileSync, z, type SourceContext, type StepContext } from 'freshet';
import { clientIdFor } from './broker-options.js';

const schema = z.object({
  version: z.literal([1, 2]),
  clientId: z.string().optional(),
  /** The session's subscriptions. */
  filters: z.array(z.string()).default([]),
  /** The filters whose retained messages have been taken. */
  used: z.array(z.string()).default([]),
  // The rest is from version 2.
  topology: z.string().optional(),
  step: z.string().optional(),
  logId: z.string().optional(),
  broker: z.string().optional(),
  /** The broker's count of dropped messages, as last seen. */
  dropped: z.number().optional(),
  /** The redeliveries that are still to come. */
  expected: z.array(z.tuple([z.number(), z.string()])).default([]),
});

type Content = z.output<typeof schema>;

const checksumOf = (content: object): string =>
  createHash('sha256').update(JSON.stringify(content)).digest('hex').slice(0, 16);

/** Returns `undefined` if the file is missing or damaged. Version 1 has no checksum. */
function read(file: string): Content | undefined {
  try {
    const { checksum, ...content } = JSON.parse(readFileSync(file, 'utf8')) as Record<string, unknown>;
    const isIntact = checksum === undefined ? content.version === 1 : checksum === checksumOf(content);
    return isIntact ? schema.parse(content) : undefined;
  } catch {
    return undefined;
  }
}

export class SessionMetadata {
  content: Content;
  private readonly isDamaged: boolean;
  private saved: Content;

  private constructor(
    readonly file: string,
    private readonly context: StepContext,
  ) {
    const content = read(file);
    this.content = this.saved = content ?? schema.parse({ version: 2 });
    this.isDamaged = !content && existsSync(file);
  }

  /** The metadata of the calling source. A renamed step takes over the file that it had under its former name. */
  static of(context: SourceContext<unknown>, clientId: string): SessionMetadata {
    const { topology, step, firstName, node, simulated, logId } = context;
    const file = join(folderOf(context), `${clientIdFor(topology, step, node, String(simulated))}.json`);
    const own = new SessionMetadata(file, context);
    if (own.content.clientId === clientId) return own;
    if (own.isDamaged) {
      context.warn(
        `${file} is damaged, and is written anew. That matters only if this start changes the source's filters: ` +
          'a new one then takes no retained messages, and an old one stays subscribed',
      );
    }
    // A file of version 1 does not name its log.
    const former = SessionMetadata.inFolder(context).find(({ content }) =>
      content.logId
        ? content.logId === logId && content.step !== step
        : content.clientId === clientId && firstName !== step,
    );
    if (!former) return own;
    renameSync(former.file, file);
    return new SessionMetadata(file, context);
  }

  /** The metadata of every source that the topology has had on this machine. */
  static all(context: StepContext): SessionMetadata[] {
    return SessionMetadata.inFolder(context).filter(({ content }) => content.topology === context.topology);
  }

  private static inFolder(context: StepContext): SessionMetadata[] {
    const folder = folderOf(context);
    return (existsSync(folder) ? readdirSync(folder) : [])
      .filter((name) => name.endsWith('.json'))
      .map((name) => new SessionMetadata(join(folder, name), context));
  }

  /** Writes only if the file is out of date. A failure does not stop the input, and the next update tries again. */
  update(changes: Partial<Content>): void {
    const content = (this.content = { ...this.content, ...changes, version: 2 });
    if (isDeepStrictEqual(content, this.saved)) return;
    try {
      replaceFileSync(this.file, JSON.stringify({ ...content, checksum: checksumOf(content) }));
      this.saved = content;
    } catch (error) {
      this.context.warn(`cannot note the state of the MQTT session: ${(error as Error).message}`);
    }
  }
}

const folderOf = ({ storeDir }: StepContext): string => join(storeDir, 'mqtt-sessions');
