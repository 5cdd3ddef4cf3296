// Counts dead letters by step and kind of reason.
import { wellFormed } from '../../api/keys.js';
import type { StoredLetter } from '../../api/letter.js';
import type { LetterFile, LetterIndex } from './letters.js';

const MAX_KIND = 300;
/** A file with more groups than this is read again each time, so that what is remembered stays small. */
const MAX_REMEMBERED_GROUPS = 200;

/** V8 quotes a piece of bad JSON without escaping it. */
const JSON_EXCERPT = /(?<=Unexpected token ).* is not valid JSON/s;
const QUOTED = /"(?:[^"\\]|\\.)*"|`[^`]*`|(?<!\w)'[^']*'(?!\w)/gs;
const NUMBER = /-?(?:0x[\da-f]+|\d+(?:[.,:-]\d+)*(?:e[+-]?\d+)?)/gi;

/** What reasons have in common if they differ only in quoted values and numbers. */
export function kindOfReason(reason: string): string {
  return wellFormed(
    reason.replace(JSON_EXCERPT, '…').replace(QUOTED, '"…"').replace(NUMBER, '#').slice(0, MAX_KIND),
  );
}

export interface LetterGroup {
  step: string;
  kind: string;
  count: number;
  /** When its oldest letter was rejected. */
  since: number;
  newest: Pick<StoredLetter, 'id' | 'time' | 'reason'>;
}

/** `groups` must be in the order of their letters. */
function merge(groups: Iterable<LetterGroup>): LetterGroup[] {
  const merged = new Map<string, LetterGroup>();
  for (const group of groups) {
    const key = `${group.step} ${group.kind}`;
    const { count = 0, since = group.since } = merged.get(key) ?? {};
    merged.set(key, { ...group, count: count + group.count, since });
  }
  return [...merged.values()];
}

function groupOf({ step, id, time, reason }: StoredLetter): LetterGroup {
  return { step, kind: kindOfReason(reason), count: 1, since: time, newest: { id, time, reason } };
}

/** Remembers the groups of each file, since files never change. */
export class LetterGroups {
  private list: string | undefined;
  private readonly byFile = new Map<string, LetterGroup[]>();

  /** The largest first. */
  async of(
    { list, files }: LetterIndex,
    read: (file: LetterFile) => Promise<StoredLetter[]>,
  ): Promise<LetterGroup[]> {
    // A new list uses the same file names again.
    if (list !== this.list) this.byFile.clear();
    this.list = list;
    const listed = new Set(files.map(({ name }) => name));
    for (const name of this.byFile.keys()) if (!listed.has(name)) this.byFile.delete(name);
    const all: LetterGroup[][] = [];
    for (const file of files) {
      const groups = this.byFile.get(file.name) ?? merge((await read(file)).map(groupOf));
      if (groups.length > 0 && groups.length <= MAX_REMEMBERED_GROUPS) this.byFile.set(file.name, groups);
      all.push(groups);
    }
    return merge(all.flat()).sort((a, b) => b.count - a.count);
  }

  /** False only if the file is known to have no letter of the group. */
  mayHave({ name }: LetterFile, step: string, kind: string): boolean {
    return this.byFile.get(name)?.some((group) => group.step === step && group.kind === kind) ?? true;
  }
}
