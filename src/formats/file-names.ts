import { createHash } from 'node:crypto';

/** File systems take 255 bytes. The rest is room for a time, an id and the extensions of later steps. */
const MAX_STEM_BYTES = 160;

/** Splits `a.b.svg` into `a.b` and `.svg`. */
export function splitExtension(name: string): [stem: string, extension: string] {
  const extension = /\.[A-Za-z0-9]{1,8}$/.exec(name)?.[0] ?? '';
  return [name.slice(0, name.length - extension.length), extension];
}

/** Any text as part of a file name that names no folder, is not hidden and does not look like a flag. */
export function safeStem(text: string): string {
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(MAX_STEM_BYTES));
  const plain = text.slice(0, read).replace(/[^\p{L}\p{M}\p{N}._-]+/gu, '_');
  return plain.replace(/^[._-]+|[._]+$/g, '') || 'unnamed';
}

export function safeName(name: string): string {
  const [stem, extension] = splitExtension(name);
  return safeStem(stem) + extension;
}

/** Gives a function that makes names safe and distinct, also on file systems that ignore case. */
export function distinctNames(): (name: string) => string {
  const fold = (name: string) => name.normalize().toLowerCase();
  const copiesOf = new Map<string, number>();
  return (given) => {
    const wanted = safeName(given);
    let name = wanted;
    while (copiesOf.has(fold(name))) {
      const copy = copiesOf.get(fold(wanted))! + 1;
      copiesOf.set(fold(wanted), copy);
      name = splitExtension(wanted).join(`-${copy}`);
    }
    copiesOf.set(fold(name), 1);
    return name;
  };
}

/** Such as `20260131T235959.250Z`, which sorts by time. */
export function timeStamp(time: number): string {
  return new Date(time).toISOString().replace(/[-:]/g, '');
}

/** A name that sorts by time, differs for each tuple and is the same on replay. */
export function uniqueStem(label: string, now: number, id: string): string {
  const digest = createHash('sha256').update(id).digest('hex').slice(0, 12);
  return `${safeStem(label)}-${timeStamp(now)}-${digest}`;
}

/** Named bytes: a chart, an archive, a frame or a model. */
export interface NamedBytes {
  name: string;
  bytes: Uint8Array;
}
