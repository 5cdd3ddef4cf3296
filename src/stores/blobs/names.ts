// Maps a blob's name to a relative path that is safe in a folder and in a URL. Ordinary names stay as they are.
// Stored blobs depend on this mapping: never change it.
import { Rejection } from '../../platform/errors.js';

/** S3's limit. */
const MAX_NAME_BYTES = 1024;
/** File systems allow 255, and `CONTINUED` may follow. */
const MAX_PART_BYTES = 250;
/** Markers for an empty part and a split part. No name can produce them, since a name's own `%` is escaped. */
const EMPTY = '%_';
const CONTINUED = '%-/';

/** Escaping a leading dot rules out `.` and `..`, and leaves hidden files to the store. */
const isUnsafe = (char: string, first: boolean): boolean =>
  /[%\\\p{Cc}\p{Noncharacter_Code_Point}]/u.test(char) || (first && char === '.');

const escape = (char: string): string => (char === '.' ? '%2E' : encodeURIComponent(char));

function encodePart(part: string): string {
  let path = '';
  let bytes = 0;
  for (const char of part) {
    if (bytes + Buffer.byteLength(isUnsafe(char, false) ? escape(char) : char) > MAX_PART_BYTES) {
      path += CONTINUED;
      bytes = 0;
    }
    const encoded = isUnsafe(char, bytes === 0) ? escape(char) : char;
    path += encoded;
    bytes += Buffer.byteLength(encoded);
  }
  return path || EMPTY;
}

export function pathOfName(name: string): string {
  const bytes = Buffer.byteLength(name);
  if (bytes > MAX_NAME_BYTES) {
    throw new Rejection(`a blob's name may have ${MAX_NAME_BYTES} bytes, and this one has ${bytes}`);
  }
  if (/\p{Cs}/u.test(name)) throw new Rejection("a blob's name must be well-formed Unicode");
  return name.split('/').map(encodePart).join('/');
}

/** What the path of every name with this prefix starts with. */
export function pathOfPrefix(prefix: string): string {
  const path = pathOfName(prefix);
  return path.endsWith(EMPTY) ? path.slice(0, -EMPTY.length) : path;
}

/** The inverse of `pathOfName`, or `undefined` for a path that no name has. */
export function nameOfPath(path: string): string | undefined {
  try {
    const name = decodeURIComponent(path.replaceAll(CONTINUED, '').replaceAll(EMPTY, ''));
    return pathOfName(name) === path ? name : undefined;
  } catch {
    return undefined;
  }
}

/** The sorted names of those paths that are blobs. */
export function namesOfPaths(paths: readonly string[], prefix: string): string[] {
  return paths
    .map(nameOfPath)
    .filter((name): name is string => name?.startsWith(prefix) === true)
    .sort();
}
